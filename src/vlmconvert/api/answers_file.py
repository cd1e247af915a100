"""The file to which `run --samples` adds a line for each page, and from which it goes on after a stop."""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock, Timeout

from vlmconvert.core.cache import Part, writable_folder
from vlmconvert.core.errors import UsageError
from vlmconvert.core.paths import real_path

_START = b'{"name": '
_ANOTHER = "Name a new file with -o."


class AnswersFile:
    def __init__(self, file: BinaryIO, path: Path, run: dict[str, str]) -> None:
        """`run` has a mark for each thing that all lines must share."""
        self._file = file
        self._run = run
        self.done: set[str] = set()
        self.errors = 0
        self.cut = 0
        file.seek(0)
        for text in file:
            if text.endswith(b"\n"):
                self._note(self._parsed(text, path))
            elif _START.startswith(text[: len(_START)]):
                if _is_json(text):  # a whole line without its end may be anyone's
                    self._parsed(text, path)
                file.truncate(file.tell() - len(text))  # a kill has cut this line
            else:
                raise _not_ours(path)
        file.seek(0, os.SEEK_END)

    def _parsed(self, text: bytes, path: Path) -> dict[str, Any]:
        try:
            line: dict[str, Any] = json.loads(text)
            differing = [name for name, mark in self._run.items() if line["run"][name] != mark]
            line["id"], line["error"], line["finished"]
        except (ValueError, KeyError, TypeError) as error:
            raise _not_ours(path) from error
        if differing:
            raise UsageError(f"The answers in {path} were made with another {differing[0]}.", _ANOTHER)
        return line

    def _note(self, line: dict[str, Any]) -> None:
        self.done.add(line["id"])
        self.errors += bool(line["error"])
        self.cut += not line["error"] and not line["finished"]

    def add(self, line: dict[str, Any]) -> None:
        text = json.dumps(line | {"run": self._run}, ensure_ascii=False)
        self._file.write(f"{text}\n".encode("utf-8", "backslashreplace"))
        self._file.flush()
        os.fsync(self._file.fileno())
        self._note(line)


def _is_json(text: bytes) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


def _not_ours(path: Path) -> UsageError:
    return UsageError(f"{path} holds something else than the answers of `run --samples`, and is kept.", _ANOTHER)


def mark_of(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:12]


@contextlib.contextmanager
def answers_file(path: Path, run: dict[str, str]) -> Iterator[AnswersFile]:
    if path.exists() and not path.is_file():
        raise UsageError(f"{path} is no file, so a run could not go on from it.", _ANOTHER)
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(
                FileLock(writable_folder(Part.RESUMABLE) / f"{mark_of(real_path(path))}.lock", timeout=0)
            )
            file = stack.enter_context(path.open("a+b"))
        except Timeout as error:
            raise UsageError(f"Another run is writing to {path}.", "Wait for it, or name another file.") from error
        except OSError as error:
            raise UsageError(f"{path} cannot be written: {error.strerror}.", _ANOTHER) from error
        yield AnswersFile(file, path, run)
