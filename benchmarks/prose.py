"""Sentences that read like a report, from a seed. A reader cannot know them by heart."""

import random

_WHO = (
    *("The harbour office", "Each tenant", "The night shift", "Our supplier", "The parish council", "A second crew"),
    *("The auditor", "Every driver", "The school board", "Her assistant", "The museum", "This department"),
)
_DOES = (
    *("records", "must report", "has ordered", "will inspect", "paid for", "returned", "counts", "has approved"),
    *("rarely needs", "insured", "moved", "asked about"),
)
_WHAT = (
    *("crates of timber", "water meters", "spare keys", "late invoices", "copper pipes", "parking permits"),
    *("library books", "sacks of grain", "oak benches", "storm lamps", "signed forms", "glass panels"),
)
_WHEN = (
    *("before the end of March", "on the first working day", "after the autumn storms", "at the northern gate"),
    *("without further notice", "for the coming winter", "in the old warehouse", "as the contract demands"),
    *("twice in each quarter", "during the last audit", "along the river road", "under the new rules"),
)


def sentence(chance: random.Random) -> str:
    words = (
        chance.choice(_WHO),
        chance.choice(_DOES),
        chance.randint(2, 980),
        chance.choice(_WHAT),
        chance.choice(_WHEN),
    )
    return " ".join(map(str, words)) + "."


def paragraph(chance: random.Random, sentences: int) -> str:
    return " ".join(sentence(chance) for _ in range(sentences))


def thing(chance: random.Random) -> str:
    return chance.choice(_WHAT)
