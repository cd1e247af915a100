"""The options of a multiple-choice question."""

import ast
import contextlib
import string
import warnings

from vlmconvert.samples.cells import Cells

LETTERS = string.ascii_uppercase
_PICK_ONE = "Answer with the letter of the right option."


def take_choices(cells: Cells) -> tuple[str, ...]:
    """From the columns A, B and so on, as in VLMEvalKit, or from a list."""
    if {"a", "b"} <= cells.left.keys():
        options = [cells.take_text(letter) for letter in LETTERS.lower()]
        return tuple(options[: [*options, ""].index("")])
    key = "choices" if "choices" in cells.left else "options"
    listed = cells.left.get(key)
    with contextlib.suppress(ValueError, SyntaxError, RecursionError), warnings.catch_warnings(action="ignore"):
        listed = ast.literal_eval(listed) if isinstance(listed, str) else listed
    if not isinstance(listed, list) or len(listed) > len(LETTERS):
        return ()
    cells.take(key)
    return tuple(map(str, listed))


def with_choices(prompt: str, choices: tuple[str, ...]) -> str:
    options = (f"{letter}. {choice}" for letter, choice in zip(LETTERS, choices, strict=False))
    return "\n".join([prompt, *options, _PICK_ONE]) if choices else prompt
