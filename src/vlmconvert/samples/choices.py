"""The options of a multiple-choice question."""

import ast
import contextlib
import string
import warnings
from typing import Any

from vlmconvert.samples.cells import Cells

LETTERS = string.ascii_uppercase
_PICK_ONE = "Answer with the letter of the right option."


def as_list(cell: Any) -> list[Any] | None:
    """A cell of text may hold a list as Python writes it."""
    with contextlib.suppress(ValueError, SyntaxError, RecursionError), warnings.catch_warnings(action="ignore"):
        cell = ast.literal_eval(cell) if isinstance(cell, str) else cell
    return cell if isinstance(cell, list) else None


def take_optional(cells: Cells, key: str) -> str:
    """MMBench's Parquet files have pandas' `nan` for an option or a hint that is absent."""
    text = cells.take_text(key)
    return "" if text == "nan" else text


def take_choices(cells: Cells) -> tuple[str, ...]:
    """From the columns A, B and so on, as in VLMEvalKit, or from a list."""
    if {"a", "b"} <= cells.left.keys():
        options = [take_optional(cells, letter) for letter in LETTERS.lower()]
        return tuple(options[: [*options, ""].index("")])
    key = "choices" if "choices" in cells.left else "options"
    listed = as_list(cells.left.get(key))
    if listed is None or len(listed) > len(LETTERS):
        return ()
    cells.take(key)
    return tuple(map(str, listed))


def with_choices(prompt: str, choices: tuple[str, ...]) -> str:
    options = (f"{letter}. {choice}" for letter, choice in zip(LETTERS, choices, strict=False))
    return "\n".join([prompt, *options, _PICK_ONE]) if choices else prompt
