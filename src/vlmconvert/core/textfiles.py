"""Read text as editors and shells really save it."""

import json
import string
from pathlib import Path
from typing import Any

_LFS_POINTER = b"version https://git-lfs"
TYPOGRAPHY = {**dict.fromkeys((0xA0, 0x2007, 0x202F, 0x3000), " "), **dict.fromkeys((0x200B, 0x2060, 0xFEFF))}
"""What word processors and web pages put in place of a space, and what they hide."""
BLANKS = string.whitespace + "".join(map(chr, TYPOGRAPHY))


def decode(data: bytes, errors: str = "strict") -> str:
    """Decode UTF-8, -16 or -32, with or without a byte order mark, and make every line end in LF."""
    return data.decode(json.detect_encoding(data), errors).replace("\r\n", "\n").replace("\r", "\n")


def is_lfs_pointer(start_of_file: bytes) -> bool:
    return start_of_file.startswith(_LFS_POINTER)


def parse_json_object(text: str) -> dict[str, Any]:
    """Raises ValueError with a cause that can follow the file's name."""
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"is not valid JSON: {error.msg} at line {error.lineno}, column {error.colno}") from error
    except (RecursionError, ValueError) as error:
        raise ValueError("is not valid JSON: it is nested too deeply or holds too long a number") from error
    if not isinstance(value, dict):
        raise ValueError("does not hold a JSON object")
    return value


def read_json_object(path: Path) -> dict[str, Any]:
    """Raises ValueError with a cause that can follow the file's name."""
    data = path.read_bytes()
    if is_lfs_pointer(data):
        raise ValueError("is a Git LFS pointer")
    try:
        return parse_json_object(decode(data))
    except UnicodeDecodeError as error:
        raise ValueError("is not UTF-8 text") from error


def write_json(path: Path, value: Any) -> None:
    text = json.dumps(value, indent=2, ensure_ascii=False) + "\n"
    path.write_bytes(text.encode("utf-8", "backslashreplace"))
