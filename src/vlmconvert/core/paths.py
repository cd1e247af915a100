"""Paths as users type them."""

import contextlib
import os
from pathlib import Path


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
    """Tells whether a file was changed, without reading it."""
    status = path.stat()
    return f"{path.resolve()} {status.st_size} {status.st_mtime_ns}"
