"""The cache: a folder of our own, with its parts and their locks.

An entry is of one of two kinds. A whole one (`cache_entries.py`) appears by a rename, and is checked when it is read.
A resumable one is a folder that a long job fills step by step, so that a stopped command goes on from there.
"""

import contextlib
import os
import re
import secrets
import shutil
import tempfile
import time
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path

import platformdirs

from vlmconvert.core.errors import UsageError
from vlmconvert.core.paths import user_path

LOGS_KEPT = 50
MOVE_CACHE = "Set VLMCONVERT_CACHE to a folder that you can write to, on a disk with free space."


class Part(StrEnum):
    WHOLE = "whole"
    TOOLCHAINS = "toolchains"
    """Whole entries too. They hold no result, so several caches may share them."""
    RESUMABLE = "resumable"
    WORK = "work"
    LOGS = "logs"


def cache_root() -> Path:
    """A subfolder, since VLMCONVERT_CACHE may name a folder that holds other things too."""
    chosen = os.environ.get("VLMCONVERT_CACHE")
    parent = user_path(chosen).absolute() if chosen else platformdirs.user_cache_path("vlmconvert", False)
    return parent / "vlmconvert-store"


def cache_folder(part: Part) -> Path:
    """For what only saves time. The folder may be absent or read-only, so the caller must survive an OSError."""
    folder = cache_root() / part
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return folder


def writable_folder(part: Part) -> Path:
    """For work that cannot be done without the cache."""
    folder = cache_root() / part
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            file.write(b"\0")  # a full disk still takes an empty file
    except OSError as error:
        raise UsageError(f"The cache folder {folder} cannot be written: {error.strerror}.", MOVE_CACHE) from error
    return folder


def is_writable(part: Part) -> bool:
    try:
        writable_folder(part)
    except UsageError:
        return False
    return True


def entries() -> list[Path]:
    return sorted(path for part in Part for path in (cache_root() / part).glob("*"))


def lock_of(entry: Path) -> Path:
    """Its holder may also make folders beside the entry, whose names go on with `.partial`."""
    return entry.with_name(re.sub(r"\.(lock|partial.*)$", "", entry.name) + ".lock")


def is_in_use(entry: Path) -> bool:
    from filelock import FileLock  # slow to import, and most commands need none

    if not lock_of(entry).is_file():
        return False
    try:
        with FileLock(lock_of(entry), timeout=0):
            return False
    except OSError as error:
        return isinstance(error, TimeoutError)


def remove_unused(found: list[Path]) -> list[Path]:
    """Return those that no running command holds, which are gone unless the system refused."""
    unused = [entry for entry in found if not is_in_use(entry)]
    for entry in unused:
        shutil.rmtree(entry, ignore_errors=True)
        with contextlib.suppress(OSError):
            entry.unlink()
    return unused


@contextlib.contextmanager
def work_folder() -> Iterator[Path]:
    """A folder for one command. It is not in the system's temporary folder, which may be held in memory."""
    from filelock import FileLock

    # Killed commands have left these, and the system has freed their locks. A lock alone may be about to be taken.
    abandoned = remove_unused([path for path in (cache_root() / Part.WORK).glob("*") if path.is_dir()])
    remove_unused([lock_of(path) for path in abandoned])
    folder = writable_folder(Part.WORK) / secrets.token_hex(8)
    try:
        with FileLock(lock_of(folder)):
            folder.mkdir(0o700)
            yield folder
    finally:
        remove_unused([folder, lock_of(folder)])


def new_log(label: str) -> Path:
    """If the cache is full or read-only, the log goes to the system's temporary folder."""
    remove_unused(sorted((cache_root() / Part.LOGS).glob("*"))[:-LOGS_KEPT])
    folder = cache_folder(Part.LOGS) if is_writable(Part.LOGS) else None
    label = re.sub(r"[^\w.-]+", "-", label)[:60]
    try:
        handle, name = tempfile.mkstemp(".vlmconvert.log", f"{time.strftime('%Y%m%d-%H%M%S')}-{label}-", folder)
    except OSError as error:
        message = f"No log can be written in {cache_root()} or in the temporary folder."
        raise UsageError(message, MOVE_CACHE) from error
    os.close(handle)
    return Path(name)
