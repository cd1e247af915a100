"""The images that a cell names or holds."""

import base64
import binascii
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from vlmconvert.core.errors import UsageError
from vlmconvert.core.textfiles import BLANKS
from vlmconvert.samples.columns import is_blank

IsFile = Callable[[str], bool]
"""Whether a text is a file's name as it stands."""
Image = bytes | str | Path
"""A file's bytes, its name or address in a table, or where its bytes have been saved."""
# A comma or a semicolon divides names only after a suffix, so a name may hold one.
_END_OF_NAME = re.compile(rf"(\.[a-z]{{3,4}})['\"]?[{BLANKS}]*+[;,]", re.IGNORECASE)
_BASE64 = r"(?:data:[\w/+.-]*;base64,|(?=/9j/|iVBORw|R0lGOD|UklGR|SUkq|TU0A|Qk))([A-Za-z0-9+/\n]{64,}+={0,2})"
"""A data URL, or what the first bytes of an image's formats become."""
_ONLY_BASE64 = re.compile(rf"""\[?(?:['" ,]*+{_BASE64})++['" ]*+\]?""")


def no_file(_: str) -> bool:
    return False


def images_in(cells: list[Any], is_file: IsFile) -> Iterator[Image]:
    pending = cells[::-1]
    while pending:
        cell = pending.pop()
        if isinstance(cell, list):
            pending += reversed(cell)
        elif isinstance(cell, dict):
            pending.append(cell.get("bytes") or cell.get("url") or str(cell.get("path")))
        elif isinstance(cell, bytes):
            yield cell
        elif isinstance(cell, str) and _ONLY_BASE64.fullmatch(cell):
            yield from map(_decoded, re.findall(_BASE64, cell))
        elif not is_blank(cell):
            yield from _names(str(cell).removeprefix("file://"), is_file)


def _decoded(text: str) -> bytes:
    try:
        return base64.b64decode(text + "==")
    except binascii.Error as error:
        raise UsageError(
            "the image's base64 is cut short.", "A spreadsheet cuts long cells. Use the original."
        ) from error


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
