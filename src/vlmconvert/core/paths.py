"""Paths as users type them."""

import contextlib
import hashlib
import os
import sys
from pathlib import Path

READ_WHOLE_UP_TO = 64 << 20
_SAMPLES = 64
_SAMPLE_BYTES = 4096


def user_path(text: str | Path) -> Path:
    """`~` is expanded where it names a home folder, and otherwise is part of the name."""
    with contextlib.suppress(RuntimeError):
        return Path(text).expanduser()
    return Path(text)


def exists(path: str | Path) -> bool:
    """Unlike `Path.exists`, false for a name that the system refuses, such as one that is too long."""
    return os.path.exists(path)  # noqa: PTH110


def nearest_existing(path: Path) -> Path:
    return next(folder for folder in (path, *path.parents) if exists(folder))


def stamp_of(path: Path) -> str:
    """A text that changes when the file does, even if its size and its time of modification stay the same.

    A small file is hashed. A large one is sampled, and known by its ctime, which no program can set back. A new hard
    link or mode also changes that. Windows has no such time, so there the file's id stands in.
    """
    status = path.stat()
    stamp = f"{path.resolve()} {status.st_size} {status.st_mtime_ns}"
    digest = hashlib.sha256()
    with path.open("rb") as file:
        if status.st_size <= READ_WHOLE_UP_TO:
            return f"{stamp} {hashlib.file_digest(file, 'sha256').hexdigest()}"
        for number in range(_SAMPLES):
            file.seek(number * (status.st_size - _SAMPLE_BYTES) // (_SAMPLES - 1))
            digest.update(file.read(_SAMPLE_BYTES))
    version = status.st_ino if sys.platform == "win32" else status.st_ctime_ns
    return f"{stamp} {version} {digest.hexdigest()}"
