"""Rows of prompts, image names and answers from JSONL, JSON or CSV, as spreadsheets and editors save them."""

import ast
import contextlib
import csv
import io
import json
import re
import string
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from vlmconvert.core import textfiles
from vlmconvert.core.errors import UsageError
from vlmconvert.core.wording import listed, shortened

SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv")
MAX_BYTES = 16 << 20
_PROMPT = ("prompt", "question", "query", "instruction", "text")
_IMAGE = re.compile(r"(?:image|img|picture|photo|file|path)s?(?:file|name|path|filename)?s?\d*")
_ANSWER = re.compile(
    r"(?:(?:expected|accepted|correct|reference)?answer|expected|groundtruth|reference|label|target)s?\d*"
)
_IMAGE_NAME = re.compile(r"\.(png|jpe?g|webp|bmp|gif|tiff?)$", re.IGNORECASE)
_GAP = re.compile(r"(?:[\s,\ufeff]+|(?:#|//).*)*+")
_BLANKS = string.whitespace + "".join(map(chr, textfiles.TYPOGRAPHY))
_LINES_ABOVE_HEADER = 20
_COLUMNS = "Name the columns `image` and `prompt`."


@dataclass(frozen=True)
class Row:
    place: str
    prompt: str
    images: tuple[Any, ...]
    """Names, or from Parquet the images' bytes."""
    answers: tuple[str, ...] = ()
    unused_columns: tuple[str, ...] = ()


def _key(name: object) -> str:
    return re.sub(r"[\W_]", "", str(name).lower())


def is_known_column(name: object) -> bool:
    return _key(name) in _PROMPT or bool(_IMAGE.fullmatch(_key(name)))


def row_from(record: dict[Any, Any], place: str) -> Row | None:
    """None for an empty row."""
    cells = {_key(name): value for name, value in record.items() if value is not None}
    prompt_key = next((key for key in _PROMPT if key in cells), None)
    prompt = cells[prompt_key] if prompt_key else ""
    if isinstance(prompt, list | dict):
        raise UsageError(f"{place}: the prompt is a list or a mapping.", "Write it as text.")
    images = tuple(image for key, cell in cells.items() if _IMAGE.fullmatch(key) for image in _images(cell, place))
    # Data sets mark an image's place so, and each image gets its place by itself.
    prompt = re.sub(r"<image( \d)?>\n?", "", str(prompt).translate(textfiles.TYPOGRAPHY)).strip()
    accepted = {key: _answers(cell) for key, cell in cells.items() if _ANSWER.fullmatch(key)}
    answers = tuple(answer for found in accepted.values() for answer in found or ())
    used = {key for key in cells if key == prompt_key or _IMAGE.fullmatch(key) or accepted.get(key) is not None}
    unused = tuple(str(name) for name, value in record.items() if value not in (None, "") and _key(name) not in used)
    return Row(place, prompt, images, answers, unused) if prompt or images else None


def _answers(cell: Any) -> list[str] | None:
    """Those of a list are taken whole. A text may hold a list as pandas writes one, or several divided by `|`."""
    if isinstance(cell, str):
        text = cell.strip(_BLANKS)
        cell = text.split("|")
        if re.fullmatch(r"""\[\s*['"].*['"]\s*,?\s*\]""", text, re.DOTALL):
            with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError):
                cell = ast.literal_eval(text)
    items = cell if isinstance(cell, list) else [cell]
    if any(isinstance(item, list | dict) for item in items):
        return None  # data sets keep boxes or votes under these names too
    return list(filter(None, (str(item).strip(_BLANKS) for item in items if item is not None)))


def _images(cell: Any, place: str) -> Iterator[Any]:
    if isinstance(cell, list):
        for item in cell:
            yield from _images(item, place)
    elif isinstance(cell, dict):
        yield cell.get("bytes") or str(cell.get("path"))
    elif isinstance(cell, bytes):
        yield cell
    elif cell is not None:
        # A comma or a semicolon divides names only where an image's name ends, so a name may hold one.
        text = re.sub(rf"(?i)(\.[a-z]{{3,4}})['\"]?[{_BLANKS}]*[;,]", r"\1|", str(cell)).strip(_BLANKS)
        if text.startswith("[") and text.endswith("]"):
            text = text[1:-1]
        yield from filter(None, (name.strip(_BLANKS).strip("'\"") for name in re.split(r"[|\n]", text)))


def read_rows(data: bytes, name: str, *, is_own: bool = False) -> list[Row]:
    """In the user's own table, a column that we do not know may be the prompts under another name."""
    if len(data) > MAX_BYTES:
        raise UsageError(f"{name} is larger than 16 MiB.", "Keep a part of its rows.")
    if data.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        raise UsageError(f"{name} is a spreadsheet's own file.", "Save it as CSV UTF-8.")
    try:
        text = textfiles.decode(data).rstrip("\x1a")
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        raise UsageError(f"{name}:{line}: this line is not UTF-8.", "Save the file as UTF-8, or CSV UTF-8.") from error
    text = re.sub(r"\A(\s*)```\w*\n((?s:.*))\n```\s*\Z", r"\1\n\2", text)  # as copied from a chat
    is_json = text.startswith(("{", "["), _GAP.match(text).end())  # type: ignore[union-attr]
    records = list(_json_records(text, name) if is_json else _csv_records(text, name))
    rows: list[Row] = []
    for place, record in records:
        if not isinstance(record, dict) or not any(map(is_known_column, record)):
            raise UsageError(f"{place}: {shortened(record)} has no prompt and no image.", _COLUMNS)
        if row := row_from(record, place):
            rows.append(row)
    columns = {column for _, record in records for column in record if column}
    if (
        is_own
        and not set(map(_key, columns)) & set(_PROMPT)
        and (unknown := sorted(c for c in columns if not is_known_column(c)))
    ):
        message = f"{name} has no column `prompt`, but has {listed(map(shortened, unknown))}."
        raise UsageError(
            message, "Rename the one with the prompts, or add an empty one to have each picture described."
        )
    if not rows:
        raise UsageError(f"{name} has no rows.", "Give each sample a line with `image` and `prompt`.")
    return rows


def _json_records(text: str, name: str) -> Iterator[tuple[str, Any]]:
    """One value after another, so a list and objects that span lines are read too."""
    decoder = json.JSONDecoder(strict=False, parse_float=str)  # an answer of 12.50 keeps its last digit
    at = 0
    line = 1
    while (start := _GAP.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", at, start)
        try:
            value, at = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            fix = "Use straight double quotes, no comma before a closing brace, and / or \\\\ in paths."
            raise UsageError(f"{name}:{error.lineno}: this is not valid JSON: {error.msg}.", fix) from error
        except (RecursionError, ValueError) as error:
            raise UsageError(f"{name}:{line}: this is nested too deeply or holds too long a number.") from error
        yield from ((f"{name}:{line}", record) for record in (value if isinstance(value, list) else [value]))
        line += text.count("\n", start, at)


def _header(lines: list[str], name: str) -> tuple[int, str]:
    """The header's index and its delimiter. A title or Excel's `sep=` may stand above it."""
    candidates = [
        (sum(map(is_known_column, cells)), len(cells), -index, delimiter)
        for index, line in enumerate(lines[:_LINES_ABOVE_HEADER])
        for delimiter in "|\t;,"
        if (cells := line.split(delimiter))
    ]
    known, _, above, delimiter = max(candidates, key=lambda entry: (entry[0], entry[2], entry[1]))
    if not known:
        raise UsageError(f"{name} has no header row with a prompt or an image column.", _COLUMNS)
    return -above, delimiter


def _csv_records(text: str, name: str) -> Iterator[tuple[str, Any]]:
    lines = text.split("\n")
    above, delimiter = _header(lines, name)
    reader = csv.reader(io.StringIO("\n".join(lines[above:])), delimiter=delimiter, skipinitialspace=True, strict=True)
    quoting = f"Put a cell that holds {delimiter!r} or a quote in double quotes, and double the quotes inside."
    try:
        header = next(reader)
        while header and not header[-1].strip():
            header.pop()
        known = [_key(column) for column in header if is_known_column(column) or _ANSWER.fullmatch(_key(column))]
        if twice := sorted({column for column in known if known.count(column) > 1}):
            raise UsageError(f"{name} has two columns called {listed(twice)}.", "Rename one.")
        for cells in reader:
            place = f"{name}:{above + reader.line_num}"
            if any(cell.strip() for cell in cells[len(header) :]):
                raise UsageError(f"{place}: the row has more cells than the header.", quoting)
            if [_key(cell) for cell in cells[: len(header)]] != list(map(_key, header)):
                yield place, dict(zip(header, [*cells, *[""] * len(header)], strict=False))
    except csv.Error as error:
        raise UsageError(f"{name}:{above + reader.line_num}: this is not valid CSV: {error}.", quoting) from error


def is_image_name(name: str) -> bool:
    return bool(_IMAGE_NAME.search(name))
