"""Which option of a multiple-choice question an answer picks."""

import re
from collections.abc import Sequence

from vlmconvert.evaluation.words import holds
from vlmconvert.samples.choices import LETTERS

_ALONE = re.compile(r"\W*([A-Za-z])\W*")
_AT_THE_START = re.compile(r"\W*([A-Z])(?:[.):\]]\**(?!\w)|\s*\n)")
_NAMED = re.compile(r"(?i:answer|option|choice)\W*(?:is\W*)?([A-Z])(?![\w']| [a-z]+ [a-z])|\(([A-Z])\)")


def picked(text: str, choices: Sequence[str]) -> str | None:
    """Its letter. None if it names none or several."""
    match = _ALONE.fullmatch(text) or _AT_THE_START.match(text)
    if match and match[1].upper() in LETTERS[: len(choices) or None]:
        return match[1].upper()
    letters = {"".join(groups) for groups in _NAMED.findall(text)}
    if not letters:
        found = {letter: choice for letter, choice in zip(LETTERS, choices, strict=False) if holds(text, choice)}
        # "dark red" also holds "red".
        letters = {
            letter for letter, choice in found.items() if sum(holds(other, choice) for other in found.values()) == 1
        }
    return letters.pop() if len(letters) == 1 else None
