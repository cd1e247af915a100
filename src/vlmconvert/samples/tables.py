"""Rows of prompts, image names and answers from JSONL, JSON or CSV, as spreadsheets and editors save them."""

import csv
import functools
import io
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vlmconvert.core import textfiles
from vlmconvert.core.errors import UsageError
from vlmconvert.core.images import is_image_name as is_image_name
from vlmconvert.core.textfiles import BLANKS
from vlmconvert.core.wording import listed, shortened
from vlmconvert.samples import accepted
from vlmconvert.samples.sample import DEFAULT_PROMPT, Sample

SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv")
MAX_BYTES = 16 << 20
_PROMPT = ("prompt", "question", "query", "instruction", "text")
_IMAGE = re.compile(r"(?:image|img|picture|photo|file|path)s?(?:file|name|path|filename)?s?\d*")
_ANSWER = re.compile(
    r"(?:(?:expected|accepted|correct|reference)?answer|expected|groundtruth|reference|label|target)s?\d*"
)
_GAP = re.compile(r"(?:[\s,\ufeff]+|(?:#|//).*)*+")
# A comma or a semicolon divides names only after a suffix, so a name may hold one.
_END_OF_NAME = re.compile(rf"(\.[a-z]{{3,4}})['\"]?[{BLANKS}]*+[;,]", re.IGNORECASE)
_SURROGATE = re.compile("[\ud800-\udfff]")
_FAILED_FORMULA = re.compile(r"#(?:N/A|NAME\?|(?:DIV/0|VALUE|REF|NUM|NULL|SPILL)!)")
_LINES_ABOVE_HEADER = 20
_LONGEST_COLUMN_NAME = 100
_COLUMNS = "Name the columns `image` and `prompt`."

IsFile = Callable[[str], bool]
AnswersIn = Callable[[Any, str], list[str] | None]


@dataclass(frozen=True)
class Row:
    place: str
    prompt: str
    images: tuple[Any, ...]
    """The file names, or the images' bytes if the row comes from Parquet."""
    answers: tuple[str, ...] = ()
    answer_columns: tuple[str, ...] = ()
    unused_columns: tuple[str, ...] = ()

    def sample(self, name: str, images: Iterable[Path]) -> Sample:
        if any(map(_SURROGATE.search, (self.prompt, *self.answers))):
            raise UsageError("the text holds half of a Unicode character.", "Remove it, or write it in full.")
        if failed := next(filter(_FAILED_FORMULA.fullmatch, (self.prompt, *self.answers)), None):
            raise UsageError(f"a cell holds the spreadsheet's error {failed}.", "Correct its formula.")
        return Sample(name, self.prompt or DEFAULT_PROMPT, tuple(images), self.answers)


def _no_file(_: str) -> bool:
    return False


@functools.lru_cache(maxsize=1024)
def _key(name: object) -> str:
    return re.sub(r"[\W_]", "", str(name)[:_LONGEST_COLUMN_NAME].lower())


def is_known_column(name: object) -> bool:
    return _key(name) in _PROMPT or bool(_IMAGE.fullmatch(_key(name)))


def row_from(
    record: dict[Any, Any], place: str, is_file: IsFile = _no_file, answers_in: AnswersIn | None = None
) -> Row | None:
    """Return None for an empty row. `is_file` tells whether a text is a file's name as it stands."""
    cells = {_key(name): value for name, value in record.items() if value is not None}
    prompt_key = next((key for key in _PROMPT if key in cells), None)
    prompt = cells[prompt_key] if prompt_key else ""
    if isinstance(prompt, list | dict):
        raise UsageError(f"{place}: the prompt is a list or a mapping.", "Write it as text.")
    images = tuple(_images([cell for key, cell in cells.items() if _IMAGE.fullmatch(key)], is_file))
    # Data sets mark the place of an image like this. vlmconvert places each image by itself.
    prompt = re.sub(r"<image( \d)?>\n?", "", str(prompt).translate(textfiles.TYPOGRAPHY)).strip()
    found = {
        key: answers_in(cell, place) if answers_in else [] for key, cell in cells.items() if _ANSWER.fullmatch(key)
    }
    answers = tuple(answer for each in found.values() for answer in each or ())
    used = {key for key in cells if key == prompt_key or _IMAGE.fullmatch(key) or found.get(key) is not None}
    unused = tuple(str(name) for name, value in record.items() if _key(name) not in used and not _is_blank(value))
    answer_columns = tuple(str(name) for name in record if found.get(_key(name)))
    return Row(place, prompt, images, answers, answer_columns, unused) if prompt or images else None


def _is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def _images(cells: list[Any], is_file: IsFile) -> Iterator[Any]:
    pending = cells[::-1]
    while pending:
        cell = pending.pop()
        if isinstance(cell, list):
            pending += reversed(cell)
        elif isinstance(cell, dict):
            yield cell.get("bytes") or str(cell.get("path"))
        elif isinstance(cell, bytes):
            yield cell
        elif not _is_blank(cell):
            yield from _names(str(cell), is_file)


def _names(text: str, is_file: IsFile) -> Iterator[str]:
    """The file names in a cell. A text is divided or trimmed only if no file has that very name."""
    if is_file(text):
        yield text
        return
    trimmed = text.strip(BLANKS)
    if trimmed.startswith("[") and trimmed.endswith("]"):
        text = trimmed[1:-1]
    for part in filter(None, re.split(r"[|\n]", text)):
        names = [name for name in map(_unquoted, _END_OF_NAME.sub(r"\1|", part).split("|")) if name]
        spellings = [] if names == [part] else [part, part.strip(BLANKS), _unquoted(part)]
        whole = next((spelling for spelling in spellings if spelling and is_file(spelling)), None)
        yield from [whole] if whole else names


def _unquoted(name: str) -> str:
    return name.strip(BLANKS).strip("'\"")


def read_rows(
    data: bytes,
    name: str,
    *,
    is_own: bool = False,
    with_answers: bool = False,
    is_file: IsFile = _no_file,
    most: int | None = None,
) -> list[Row]:
    """Read up to `most` rows. In the user's own table, an unknown column may hold the prompts under another name."""
    text = _text_of(data, name)
    is_json = text.startswith(("{", "["), _GAP.match(text).end())  # type: ignore[union-attr]
    answers_in = accepted.in_json_value if is_json else accepted.in_csv_cell
    rows: list[Row] = []
    columns: set[str] = set()
    for place, record in _json_records(text, name) if is_json else _csv_records(text, name):
        if not isinstance(record, dict) or not any(map(is_known_column, record)):
            raise UsageError(f"{place}: {shortened(record)} has no prompt and no image.", _COLUMNS)
        columns.update(record)
        if row := row_from(record, place, is_file, answers_in if with_answers else None):
            rows.append(row)
        if len(rows) == most:
            break
    unknown = sorted(column for column in columns if column.strip() and not is_known_column(column))
    if is_own and unknown and set(map(_key, columns)).isdisjoint(_PROMPT):
        raise UsageError(
            f"{name} has no column `prompt`, but has {listed(map(shortened, unknown))}.",
            "Rename the column that holds the prompts. To have each image described, add an empty column `prompt`.",
        )
    if not rows:
        raise UsageError(f"{name} has no rows.", "Give each sample a line with `image` and `prompt`.")
    _refuse_rival_columns(rows, name)
    return rows


def _refuse_rival_columns(rows: list[Row], name: str) -> None:
    """`answer1` and `answer2` belong together. A `label` beside them may hold anything."""
    kinds = {_key(column).rstrip("s0123456789"): column for row in rows for column in row.answer_columns}
    if len(kinds) > 1:
        names = listed(repr(shortened(column.strip(), 40)) for column in kinds.values())
        raise UsageError(
            f"{name} has several columns that could hold the answer: {names}.",
            "Rename those that do not hold it. If all do, call them answer1, answer2 and so on.",
        )


def _text_of(data: bytes, name: str) -> str:
    if len(data) > MAX_BYTES:
        raise UsageError(f"{name} is larger than 16 MiB.", "Use only some of its rows.")
    if data.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        raise UsageError(f"{name} is a spreadsheet file, which vlmconvert does not read.", "Save it as CSV UTF-8.")
    try:
        text = textfiles.decode(data).rstrip("\x1a")
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        raise UsageError(f"{name}:{line}: this line is not UTF-8.", "Save the file as UTF-8, or CSV UTF-8.") from error
    return re.sub(r"\A(\s*)```\w*\n((?s:.*))\n```\s*\Z", r"\1\n\2", text)  # as copied from a chat


def _json_records(text: str, name: str) -> Iterator[tuple[str, Any]]:
    """One value after another, so a list and objects that span lines are read too."""
    # NaN is how pandas holds an empty cell.
    decoder = json.JSONDecoder(strict=False, parse_float=accepted.WrittenFloat, parse_constant=lambda _: None)
    at = 0
    line = 1
    while (start := _GAP.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", at, start)
        try:
            value, at = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            fix = "Use straight double quotes, put no comma before a closing brace, and write / or \\\\ in paths."
            raise UsageError(f"{name}:{error.lineno}: this is not valid JSON: {error.msg}.", fix) from error
        except (RecursionError, ValueError) as error:
            raise UsageError(
                f"{name}:{line}: this is nested too deeply or holds too long a number.", _COLUMNS
            ) from error
        yield from ((f"{name}:{line}", record) for record in (value if isinstance(value, list) else [value]))
        line += text.count("\n", start, at)


def _header(lines: list[str], name: str) -> tuple[int, str]:
    """The header's index and its delimiter. A title or Excel's `sep=` may stand above it."""
    candidates = [
        (sum(map(is_known_column, set(cells))), len(cells), -index, delimiter)
        for index, line in enumerate(lines[:_LINES_ABOVE_HEADER])
        for delimiter in "\t|;,"  # a table of one column gets the first, which is rare in a cell
        if (cells := line.split(delimiter))
    ]
    known, _, above, delimiter = max(candidates, key=lambda entry: (entry[0], entry[2], entry[1]))
    if not known:
        raise UsageError(f"{name} has no header row with a prompt or an image column.", _COLUMNS)
    return -above, delimiter


def _csv_records(text: str, name: str) -> Iterator[tuple[str, Any]]:
    lines = text.split("\n")
    above, delimiter = _header(lines, name)
    # Spaces are skipped only in a table that has them before a quote. Otherwise they may start a file's name.
    is_spaced = bool(re.search(rf'[\n{delimiter}] ++"', f"\n{text}"))
    body = io.StringIO("\n".join(lines[above:]))
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=is_spaced, strict=True)
    quoting = f"Put a cell that holds {delimiter!r} or a quote in double quotes, and double the quotes inside."
    try:
        header = next(reader)
        while header and not header[-1].strip():
            header.pop()
        keys = list(map(_key, header))
        counts = Counter(key for key in keys if is_known_column(key) or _ANSWER.fullmatch(key))
        if twice := sorted(key for key, count in counts.items() if count > 1):
            raise UsageError(f"{name} has two columns called {listed(twice)}.", "Rename one.")
        # A short row gets only these. Filling it up to a wide header would take time for each column.
        prompts = [column for column in header if _key(column) in _PROMPT]
        needed = prompts or [column for column in header if is_known_column(column)][:1]
        for cells in reader:
            if not "".join(cells).strip():
                continue
            place = f"{name}:{above + reader.line_num}"
            if "".join(cells[len(header) :]).strip():
                raise UsageError(f"{place}: the row has more cells than the header.", quoting)
            if [_key(cell) for cell in cells[: len(header)]] != keys:
                record = dict(zip(header, cells, strict=False))
                yield place, record | {column: "" for column in needed if column not in record}
    except csv.Error as error:
        raise UsageError(f"{name}:{above + reader.line_num}: this is not valid CSV: {error}.", quoting) from error
