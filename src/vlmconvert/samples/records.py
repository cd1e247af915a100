"""The records of a JSON, JSONL, CSV or Parquet file of any length, as editors, spreadsheets and trainers save them."""

import csv
import importlib.util
import io
import itertools
import json
import re
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from vlmconvert.core.errors import UsageError
from vlmconvert.core.toolchains import installed_toolchain, provide
from vlmconvert.core.wording import listed, shortened
from vlmconvert.samples import accepted, columns
from vlmconvert.samples.columns import key_of

SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet")
_PYARROW = "pyarrow==27.0.0"
_PIECE = 1 << 18
_LONGEST_RECORD = 128 << 20
_LINES_ABOVE_HEADER = 20
_FENCE = re.compile(r"\A(\s*)```\w*$", re.MULTILINE)
"""As copied from a chat."""
_GAP = re.compile(r"(?:[\s,\ufeff\x1a]+|(?:#|//|```).*)*+")
_SCALAR = r'(?:"(?:[^"\\]|\\.)*+"|[\w.+-]++)'
_ROWS_UNDER_DATA = re.compile(rf'\{{(?:\s*+"[^"]*+"\s*+:\s*+{_SCALAR}\s*+,)*+\s*+"data"\s*+:\s*+\[')
"""As DocVQA has them."""
_UNDECODED = re.compile("[\udc80-\udcff]")
_NEAR_THE_END = 16


@dataclass(frozen=True)
class Record:
    place: str
    cells: Any
    is_typed: bool = True
    """False where each cell is a text."""


def records_in(file: io.BufferedReader, name: str) -> Iterator[Record]:
    """The format is told by the content. `file` may be a pipe, except for Parquet."""
    start = file.peek(4)[:4]
    if start in (b"PK\3\4", b"\xd0\xcf\x11\xe0"):
        raise UsageError(f"{name} is a spreadsheet file, which vlmconvert does not read.", "Save it as CSV UTF-8.")
    if start == b"PAR1":
        return _parquet_records(file, name)
    pieces = _pieces(file, json.detect_encoding(start), name)
    text = _FENCE.sub(r"\1", next(pieces, ""))
    is_json = text.startswith(("{", "["), _after_gap(text, 0))
    return _json_records(text, pieces, name) if is_json else _csv_records(text, pieces, name)


def _pieces(file: io.BufferedReader, encoding: str, name: str) -> Iterator[str]:
    line = 1
    with io.TextIOWrapper(file, encoding, "surrogateescape") as stream:
        while True:
            try:
                piece = stream.read(_PIECE)
            except UnicodeDecodeError:
                piece = "\udc80"
            if undecoded := _UNDECODED.search(piece):
                line += piece.count("\n", 0, undecoded.start())
                raise UsageError(f"{name}:{line}: this line is not UTF-8.", "Save the file as UTF-8, or CSV UTF-8.")
            if not piece:
                return
            line += piece.count("\n")
            yield piece


def _refuse_long_record(length: int, place: str) -> None:
    if length > _LONGEST_RECORD:
        raise UsageError(f"{place}: one record is longer than 128 MiB.", "Check the file, or save its images apart.")


def _after_gap(text: str, at: int) -> int:
    gap = _GAP.match(text, at)
    assert gap
    return gap.end()


def _json_records(text: str, rest: Iterator[str], name: str) -> Iterator[Record]:
    """One value after another, so the items of a list and objects that span lines are read too."""
    # NaN is how pandas holds an empty cell.
    decoder = json.JSONDecoder(strict=False, parse_float=accepted.WrittenFloat, parse_constant=lambda _: None)
    wrapper = _ROWS_UNDER_DATA.match(text, _after_gap(text, 0))
    at = wrapper.end() if wrapper else 0
    line = 1 + text.count("\n", 0, at)
    is_in_list = bool(wrapper)
    while True:
        start = _after_gap(text, at)
        here = line + text.count("\n", at, start)
        is_bracket = text.startswith("]" if is_in_list else "[", start)
        try:
            value, end = (None, start + 1) if is_bracket else decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            may_go_on = error.msg.startswith("Unterminated") or error.pos > len(text) - _NEAR_THE_END
            _refuse_long_record(len(text) - at, f"{name}:{here}")
            # Twice as much each time, so that a long record is not parsed again for each piece.
            if may_go_on and (more := "".join(itertools.islice(rest, 1 + (len(text) - at) // _PIECE))):
                text = text[at:] + more
                at = 0
                continue
            if start == len(text) and not is_in_list:
                return
            here += text.count("\n", start, error.pos)
            fix = "Use straight double quotes, put no comma before a closing brace, and write / or \\\\ in paths."
            raise UsageError(f"{name}:{here}: this is not valid JSON: {error.msg}.", fix) from error
        except (RecursionError, ValueError) as error:
            message = f"{name}:{here}: this is nested too deeply or holds too long a number."
            raise UsageError(message, columns.NAME_THEM) from error
        if is_bracket and wrapper:
            return
        if is_bracket:
            is_in_list = not is_in_list
        else:
            yield Record(f"{name}:{here}", value)
        line = here + text.count("\n", start, end)
        at = end


def _lines(pieces: Iterator[str], name: str) -> Iterator[str]:
    """Without a closing code fence, and without the mark that DOS puts at the end."""
    unfinished = ""
    held = ""
    for piece in pieces:
        *lines, unfinished = (unfinished + piece).split("\n")
        _refuse_long_record(len(unfinished), name)
        for line in lines:
            held += f"{line}\n"
            if held.strip() != "```":
                yield from io.StringIO(held)
                held = ""
    last = (held + unfinished).rstrip("\x1a")
    yield from io.StringIO("" if last.strip() == "```" else last)


def _parquet_records(file: io.BufferedReader, name: str) -> Iterator[Record]:
    if not importlib.util.find_spec("pyarrow"):  # it takes 190 MB, and few need it
        sys.path.append(str(provide(replace(installed_toolchain(), pins=(_PYARROW,)))))
    import pyarrow
    from pyarrow import parquet

    try:
        table = parquet.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20)
        batches = (batch.to_pylist() for batch in table.iter_batches(16))
        for number, cells in enumerate(itertools.chain.from_iterable(batches), 1):
            yield Record(f"{name}:{number}", cells)
    except pyarrow.ArrowException as error:
        raise UsageError(f"{name} is not valid Parquet: {shortened(error, 200)}") from error


def _header(lines: list[str], name: str) -> tuple[int, str]:
    """The header's index and its delimiter. A title or Excel's `sep=` may stand above it."""
    candidates = [
        (sum(map(columns.is_known, set(cells))), len(cells), -index, delimiter)
        for index, line in enumerate(lines[:_LINES_ABOVE_HEADER])
        for delimiter in "\t|;,"  # a table of one column gets the first, which is rare in a cell
        if (cells := line.split(delimiter))
    ]
    known, _, above, delimiter = max(candidates, key=lambda entry: (entry[0], entry[2], entry[1]))
    if not known:
        raise UsageError(f"{name} has no header row with a prompt or an image column.", columns.NAME_THEM)
    return -above, delimiter


def _csv_records(text: str, rest: Iterator[str], name: str) -> Iterator[Record]:
    above, delimiter = _header(text.split("\n", _LINES_ABOVE_HEADER), name)
    # Spaces are skipped only in a table that has them before a quote. Otherwise they may start a file's name.
    is_spaced = bool(re.search(rf'[\n{delimiter}] ++"', f"\n{text}"))
    body = itertools.islice(_lines(itertools.chain([text], rest), name), above, None)
    csv.field_size_limit(_LONGEST_RECORD)  # a cell may hold an image
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=is_spaced, strict=True)
    quoting = f"Put a cell that holds {delimiter!r} or a quote in double quotes, and double the quotes inside."
    try:
        header = next(reader)
        while header and not header[-1].strip():
            header.pop()
        keys = list(map(key_of, header))
        counts = Counter(key for key in keys if columns.is_known(key) or columns.ANSWER.fullmatch(key))
        if twice := sorted(key for key, count in counts.items() if count > 1):
            raise UsageError(f"{name} has two columns called {listed(twice)}.", "Rename one.")
        # A short row gets only these. Filling it up to a wide header would take time for each column.
        prompts = [column for column in header if key_of(column) in columns.PROMPT]
        needed = prompts or [column for column in header if columns.is_known(column)][:1]
        for cells in reader:
            if not "".join(cells).strip():
                continue
            place = f"{name}:{above + reader.line_num}"
            if "".join(cells[len(header) :]).strip():
                raise UsageError(f"{place}: the row has more cells than the header.", quoting)
            if [key_of(cell) for cell in cells[: len(header)]] != keys:
                record = dict(zip(header, cells, strict=False))
                yield Record(place, record | {column: "" for column in needed if column not in record}, is_typed=False)
    except csv.Error as error:
        raise UsageError(f"{name}:{above + reader.line_num}: this is not valid CSV: {error}.", quoting) from error
