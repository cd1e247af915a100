"""The accepted answers in one cell of a table."""

import ast
import contextlib
import re
import warnings
from typing import Any

from vlmconvert.core.errors import UsageError
from vlmconvert.core.markup import MARKUP
from vlmconvert.core.textfiles import BLANKS
from vlmconvert.core.wording import shortened

_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""", re.DOTALL)
_LIST_OF_TEXTS = re.compile(rf"\[\s*+(?:(?:{_QUOTED.pattern})\s*+,?\s*+)++\]", re.DOTALL)
_LIST_OF_NUMBERS = re.compile(r"\[\s*+-?[\d.]++(?:[\s,]++-?[\d.]++)++\s*+\]")
_MARKDOWN_TABLE = re.compile(r"^\s*+\|.*\|[ \t]*+$|--:? *+\| *+:?--", re.MULTILINE)
_STRUCTURED = re.compile(r"""\[?\s*+\{\s*+["'].*\}\s*+\]?|<[A-Za-z].*</\w+>""", re.DOTALL)
"""An object as JSON or pandas writes it, a list of them, or HTML."""
_DIVIDER = re.compile(rf"{MARKUP.pattern}|(?P<bar>\|)")


class WrittenFloat(str):
    """A number from JSON, kept as it is written, so that an answer of 12.50 keeps its last digit."""


def in_json_value(value: Any, place: str) -> list[str] | None:
    """A text is one answer, and a list holds several. None for a value of another kind."""
    items = value if isinstance(value, list) else [value]
    if any(isinstance(item, list | dict) for item in items):
        return None  # data sets keep boxes or votes under these names too
    if all(isinstance(item, int | WrittenFloat) for item in items) and len(set(items)) > 1:
        raise _unclear_list(f"[{', '.join(map(str, items))}]", place, 'as "3, 4", and several as ["3", "4"]')
    return _trimmed([str(item) for item in items if item is not None])


def in_list_cell(text: str, place: str) -> list[str] | None:
    """None unless it holds a list as pandas writes one."""
    if _LIST_OF_NUMBERS.fullmatch(text):
        raise _unclear_list(text, place, "without brackets, and several as 3|4")
    if _LIST_OF_TEXTS.fullmatch(text):
        with contextlib.suppress(ValueError, SyntaxError), warnings.catch_warnings(action="ignore"):
            return _trimmed([ast.literal_eval(quoted) for quoted in _QUOTED.findall(text)])
    return None


def in_csv_cell(cell: str, place: str) -> list[str]:
    """A cell may hold a list as pandas writes one, or several answers with `|` between them."""
    text = cell.strip(BLANKS)
    if (several := in_list_cell(text, place)) is not None:
        return several
    if _STRUCTURED.fullmatch(text) or _MARKDOWN_TABLE.search(text):
        return [text]
    bars = [match.start() for match in _DIVIDER.finditer(text) if match["bar"]]
    if bars and "\n" in text:
        raise UsageError(
            f"{place}: the answer has several lines and a |, which may be part of it or divide two answers.",
            "Save the samples as JSONL, where a text is one answer. Several answers can have a column each.",
        )
    return _trimmed([text[start + 1 : end] for start, end in zip([-1, *bars], [*bars, None], strict=True)])


def _trimmed(answers: list[str]) -> list[str]:
    return list(filter(None, (answer.strip(BLANKS) for answer in answers)))


def _unclear_list(text: str, place: str, forms: str) -> UsageError:
    message = f"{place}: {shortened(text)} may be one answer, such as a box, or several answers that are each right."
    return UsageError(message, f"Write one answer {forms}.")
