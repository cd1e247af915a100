"""Weightless graphs, processor files and tokenizer IRs, kept by everything that they depend on.

An entry appears by a rename and is checked against its hashes when read, so a damaged one is only a miss.
"""

import contextlib
import functools
import hashlib
import json
import shutil
import tempfile
from pathlib import Path

import vlmconvert.convert
import vlmconvert.validators
from vlmconvert.core.cache import cache_folder
from vlmconvert.core.manifest import sha256_of, stays_inside
from vlmconvert.core.textfiles import read_json_object, write_json

FOLDER = "graphs"
_RECORD = "entry.json"


@functools.cache
def _own_code() -> str:
    """A version number does not change with every change to how entries are made."""
    files = sorted(path for folder in ("stream", "export") for path in (Path(__file__).parent / folder).glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


@functools.cache
def package_code() -> str:
    """For results that any part of vlmconvert may change. An editable install keeps its folders apart."""
    folders = (Path(package.__path__[0]) for package in (vlmconvert, vlmconvert.convert, vlmconvert.validators))
    hashes = {sha256_of(path) for folder in folders for path in folder.rglob("*.py")}
    return hashlib.sha256("".join(sorted(hashes)).encode()).hexdigest()


def key(kind: str, *inputs: object) -> str:
    return f"{kind}-{hashlib.sha256(json.dumps([_own_code(), inputs], sort_keys=True).encode()).hexdigest()[:24]}"


def store(key: str, label: str, files: list[Path]) -> None:
    """A cache that is full or read-only costs time, and never a build."""
    root = cache_folder(FOLDER)
    if not files or (root / key).exists():
        return
    with contextlib.suppress(OSError), tempfile.TemporaryDirectory(prefix=".partial-", dir=root) as partial:
        (entry := Path(partial, key)).mkdir()
        for file in files:
            shutil.copyfile(file, entry / file.name)
        write_json(
            entry / _RECORD, {"label": label, "files": {file.name: sha256_of(entry / file.name) for file in files}}
        )
        entry.rename(root / key)


def restore(key: str, folder: Path) -> bool:
    """Copy an entry's files into `folder`, if it is there and whole."""
    entry = cache_folder(FOLDER) / key
    try:
        hashes = read_json_object(entry / _RECORD)["files"]
        contents = {name: (entry / name).read_bytes() for name in hashes if stays_inside(name)}
        whole = hashes and {name: hashlib.sha256(data).hexdigest() for name, data in contents.items()} == hashes
    except (OSError, ValueError, KeyError, TypeError):
        whole = False
    if not whole:
        shutil.rmtree(entry, ignore_errors=True)
        return False
    folder.mkdir(exist_ok=True)
    for name, data in contents.items():
        (folder / name).write_bytes(data)
    return True


def labels() -> dict[str, str]:
    """What each entry holds, by its key."""
    found = {}
    for folder in cache_folder(FOLDER).iterdir():
        with contextlib.suppress(OSError, ValueError):
            found[folder.name] = str(read_json_object(folder / _RECORD).get("label"))
    return found
