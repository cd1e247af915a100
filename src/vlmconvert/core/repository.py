"""A set of model files, in a folder or on the Hub, that can be inspected before it is fetched."""

import io
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from vlmconvert.core.errors import UsageError
from vlmconvert.core.paths import refuse_link_loop
from vlmconvert.core.progress import Progress, silent

_MODEL_SUFFIXES = (".json", ".jinja", ".txt", ".model", ".py", ".safetensors", ".bin", ".xml", ".pbtxt")


class Repository(Protocol):
    @property
    def name(self) -> str:
        """The Hub id or the folder, for messages."""

    @property
    def commit(self) -> str | None:
        """None for a folder of the user's own."""

    @property
    def sizes(self) -> dict[str, int]:
        """Bytes by relative path."""

    def read(self, file: str, start: int, length: int) -> bytes:
        """Up to `length` bytes, without fetching the rest of the file."""

    def missing_bytes(self, files: Iterable[str]) -> int:
        """How much `fetch` would download."""

    def fetch(self, files: Iterable[str], progress: Progress = silent) -> Path:
        """A folder that holds at least these files."""


@dataclass(frozen=True)
class Folder:
    name: str
    commit: str | None
    sizes: dict[str, int]
    path: Path

    def read(self, file: str, start: int, length: int) -> bytes:
        return read_range(self.path / file, start, length)

    def missing_bytes(self, files: Iterable[str]) -> int:
        return 0

    def fetch(self, files: Iterable[str], progress: Progress = silent) -> Path:
        return self.path


class RemoteFile(io.RawIOBase):
    """Fetches only the parts that are read."""

    def __init__(self, repository: Repository, file: str) -> None:
        self.repository = repository
        self.file = file
        self.position = 0
        self.fetched = 0

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = 0) -> int:
        self.position = max(0, offset + (0, self.position, self.repository.sizes[self.file])[whence])
        return self.position

    def readinto(self, buffer: Any) -> int:
        data = self.repository.read(self.file, self.position, len(buffer))
        buffer[: len(data)] = data
        self.position += len(data)
        self.fetched += len(data)
        return len(data)


def open_folder(path: Path, name: str | None = None, commit: str | None = None, subfolder: str = "") -> Folder:
    """List the files of a folder and of one subfolder. Links count, as the Hub's cache is made of them."""
    try:
        entries = list(path.iterdir())
        sizes = {entry.name: entry.stat().st_size for entry in entries if os.path.isfile(entry)}  # noqa: PTH113
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.", "Check the path and its permissions.") from error
    for entry in entries:
        if entry.suffix in _MODEL_SUFFIXES or entry.name == subfolder:
            refuse_link_loop(entry)  # it would count as absent, and the model would silently lose those settings
    if subfolder and (path / subfolder).is_dir() and not (path / subfolder).is_symlink():
        sizes |= {f"{subfolder}/{file}": size for file, size in open_folder(path / subfolder).sizes.items()}
    return Folder(name or str(path), commit, dict(sorted(sizes.items())), path.absolute())


def read_range(path: Path, start: int, length: int) -> bytes:
    with path.open("rb") as file:
        file.seek(start)
        return file.read(length)
