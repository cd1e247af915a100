"""A fit's folder in the cache: whether the fit has ended, and whether a build may go on from its files."""

import zipfile
from dataclasses import asdict
from pathlib import Path

from vlmconvert.core.hashes import sha256_of
from vlmconvert.core.textfiles import read_json_object, write_json
from vlmconvert.evaluation.agreement import HeldOut

_ENDED = "ended.json"
_NO_ARCHIVES = ("partial", "cache-")
"""A file that was being written, and the keys and values, which `Answering` checks."""


def has_ended(entry: Path) -> bool:
    return (entry / _ENDED).exists()


def mark_ended(entry: Path, held_out: HeldOut | None) -> None:
    write_json(entry / _ENDED, {"held_out": held_out and asdict(held_out), "files": _hashes(entry)})


def held_out_of(entry: Path) -> HeldOut | None:
    figures = read_json_object(entry / _ENDED)["held_out"]
    return HeldOut(**figures) if figures else None


def can_go_on(entry: Path) -> bool:
    """False if any file is damaged. Each step removes what the one before it read, so none can be repeated alone."""
    try:
        if has_ended(entry):
            return read_json_object(entry / _ENDED).get("files") == _hashes(entry)
        files = (path for path in entry.rglob("*") if path.is_file())
        return all(_is_whole_archive(path) for path in files if not path.name.startswith(_NO_ARCHIVES))
    except (ValueError, zipfile.BadZipFile):
        return False


def _hashes(entry: Path) -> dict[str, str]:
    return {path.name: sha256_of(path) for path in entry.glob("layer-*")}


def _is_whole_archive(path: Path) -> bool:
    """NumPy and torch both write zip files, which hold a checksum of each part."""
    with zipfile.ZipFile(path) as archive:
        return archive.testzip() is None
