"""Whole entries of the cache. One appears by a rename and is checked when it is read, so a damaged one is a miss."""

import contextlib
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from filelock import FileLock

from vlmconvert.core.cache import Part, cache_root, lock_of, writable_folder
from vlmconvert.core.errors import UsageError
from vlmconvert.core.hashes import sha256_of
from vlmconvert.core.paths import stays_inside
from vlmconvert.core.textfiles import read_json_object, write_json

_RECORD = "entry.json"


def whole_entry(part: Part, name: str, is_whole: Callable[[Path], bool], make: Callable[[Path], None]) -> Path:
    """Return the entry's folder. `make` fills an empty one, if it is absent or damaged."""
    entry = cache_root() / part / name
    if is_whole(entry):
        return entry
    parent = writable_folder(part)
    with FileLock(lock_of(entry)):
        if not is_whole(entry):
            for interrupted in parent.glob(f"{name}.partial*"):
                shutil.rmtree(interrupted, ignore_errors=True)
            # A fresh name each time: the installer of a killed build may still be writing to the last one.
            with tempfile.TemporaryDirectory(
                prefix=f"{name}.partial", dir=parent, ignore_cleanup_errors=True
            ) as beside:
                new = Path(beside, "new")
                new.mkdir()
                make(new)
                if entry.exists():
                    entry.rename(Path(beside, "damaged"))
                new.rename(entry)
    return entry


def store(key: str, label: str, files: list[Path], values: dict[str, Any] | None = None) -> None:
    """Keep small files or JSON values. A cache that is full or read-only costs time, and never a build."""

    def make(entry: Path) -> None:
        hashes = {file.name: sha256_of(Path(shutil.copyfile(file, entry / file.name))) for file in files}
        write_json(entry / _RECORD, {"label": label, "files": hashes, "values": values})

    with contextlib.suppress(OSError, UsageError):
        whole_entry(Part.WHOLE, key, lambda entry: bool(_checked_record(entry)), make)


def restore(key: str, folder: Path) -> bool:
    """Copy an entry's files into `folder`, if it is there and whole."""
    entry = cache_root() / Part.WHOLE / key
    record = _checked_record(entry)
    if not record:
        return False
    folder.mkdir(exist_ok=True)
    try:
        for name in record["files"]:
            shutil.copyfile(entry / name, folder / name)
    except FileNotFoundError:  # the cache has just been cleared
        return False
    return True


def recall(key: str) -> dict[str, Any] | None:
    """An entry's values, if it is there and whole."""
    return _checked_record(cache_root() / Part.WHOLE / key).get("values")


def _checked_record(entry: Path) -> dict[str, Any]:
    """Empty unless the entry is whole."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        record = read_json_object(entry / _RECORD)
        if {name: sha256_of(entry / name) for name in record["files"] if stays_inside(name)} == record["files"]:
            return record
    return {}


def label_of(entry: Path) -> str:
    """What an entry of the cache holds, if it says so."""
    with contextlib.suppress(OSError, ValueError):
        return str(read_json_object(entry / _RECORD).get("label"))
    return ""
