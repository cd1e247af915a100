"""Paths as users type them."""

import contextlib
import hashlib
import os
import shutil
import sys
import unicodedata
from pathlib import Path, PurePosixPath

from vlmconvert.core.textfiles import TYPOGRAPHY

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


def stays_inside(name: str) -> bool:
    """Whether a listed file name is relative and free of `..`, on every platform."""
    path = PurePosixPath(name)
    return bool(path.parts) and not path.is_absolute() and ".." not in path.parts and not set(name) & set("\\:\0")


def link(origin: Path, name: Path) -> None:
    """Link or else copy a file. Windows grants symbolic links to few users, and a hard link cannot cross drives."""
    name.parent.mkdir(exist_ok=True)
    origin = origin.resolve()
    ways = [name.symlink_to]
    if sys.platform == "win32":  # elsewhere a hard link changes the ctime, by which we know that a file is unchanged
        ways.append(name.hardlink_to)
    for make in ways:
        with contextlib.suppress(OSError):
            make(origin)
            return
    shutil.copyfile(origin, name)


def find_file(path: Path, *, any_case: bool = False) -> Path:
    """Return `path`, or else the one existing path that looks the same, such as with another kind of space."""

    def look(name: str) -> str:
        plain = unicodedata.normalize("NFC", name).translate(TYPOGRAPHY)
        return plain.casefold() if any_case else plain

    found = nearest_existing(path.absolute())
    for name in path.absolute().parts[len(found.parts) :]:
        try:
            alike = [entry for entry in found.iterdir() if look(entry.name) == look(name)]
        except OSError:
            return path
        if len(alike) != 1:
            return path
        found = alike[0]
    return found
