"""The edits that turn an accepted transcription into an answer, by character or by word."""

import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

CER = "cer"
WER = "wer"


class Edits(NamedTuple):
    made: int
    length: int
    """Of the accepted text."""

    @property
    def rate(self) -> float:
        return self.made / max(1, self.length)

    @property
    def score(self) -> float:
        return max(0.0, 1 - self.rate)


def edits_between(accepted: str, answer: str, metric: str) -> Edits:
    """Case and punctuation count. The amount of white space and the way in which Unicode composes a letter do not."""
    import jiwer  # every build imports this module, and few score a transcription

    texts = (" ".join(unicodedata.normalize("NFC", text).split()) for text in (accepted, answer))
    counts = (jiwer.process_characters if metric == CER else jiwer.process_words)(*texts)
    wrong = counts.substitutions + counts.deletions
    return Edits(wrong + counts.insertions, wrong + counts.hits)


def together(edits: Iterable[Edits]) -> Edits:
    """So a long page counts for more than a short one."""
    return Edits(*map(sum, zip(*edits, strict=True)))
