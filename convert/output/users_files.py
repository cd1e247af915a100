"""The files in a folder that someone made or edited, and that replacing the folder would lose."""

import contextlib
import functools
import re
from collections.abc import Iterator
from pathlib import Path

from vlmconvert.core.hashes import sha256_of
from vlmconvert.core.own_pages import is_own_page
from vlmconvert.core.paths import stamp_of
from vlmconvert.core.repository import read_range
from vlmconvert.kinds import Checks
from vlmconvert.modeldir.files import MANIFEST, PAGE, is_model_file
from vlmconvert.modeldir.licences import is_licence_file
from vlmconvert.modeldir.manifest import Manifest, read_manifest

STAMP = ".vlmconvert-inputs"
_STAMP_TEXT = re.compile(rb"build-[0-9a-f]+ [0-9a-f]{64}")
_OF_FILE_MANAGERS = (".DS_Store", "Thumbs.db", "desktop.ini")
# The folders that runtimes make by themselves, with the endings of what they put there.
_CACHES = {"model_cache": (".blob", ".cl_cache"), "__pycache__": (".pyc",)}


def users_files(folder: Path, original: Path | None = None) -> list[str]:
    """In words for a message. `original` is about to be copied here, so what it holds too is not lost."""
    manifest = Manifest({}, {}, {}, {})
    with contextlib.suppress(OSError, ValueError):
        manifest = read_manifest(folder / MANIFEST)
    adopted = adopted_files(manifest, folder)
    found = []
    for path in _entries(folder, folder, manifest):
        name = path.relative_to(folder).as_posix()
        is_listed = name in manifest.files or (name == MANIFEST and bool(manifest.files))
        is_intact = is_listed and _is_as_recorded(path, name, manifest)
        if is_intact and name not in adopted:
            continue
        known = manifest.adopted.get(name) if is_intact else None
        if original and _is_copy(path, original / name, known):
            continue
        found.append(f"an edited {name}" if is_listed and not is_intact else name)
    return found


def may_be_fixed(manifest: Manifest, folder: Path) -> bool:
    """In earlier releases, `fix` left no note. Its copies have static checks only, and no report page."""
    return not manifest.has_checksum and manifest.checks.get("level") == Checks.STATIC and not (folder / PAGE).exists()


def adopted_files(manifest: Manifest, folder: Path) -> set[str]:
    """The files that a manifest lists although they are, or may be, the user's work."""
    if manifest.has_checksum:
        return set(manifest.adopted)
    if may_be_fixed(manifest, folder) or not manifest.recipe.get("version"):
        return set(manifest.files)
    return {
        name for name in manifest.files if not (is_model_file(name) or is_licence_file(name) or name.endswith(".py"))
    }


def _entries(parent: Path, folder: Path, manifest: Manifest) -> Iterator[Path]:
    """A folder is entered only if the manifest lists files in it."""
    for path in sorted(parent.iterdir()):
        name = path.relative_to(folder).as_posix()
        if path.is_dir() and any(file.startswith(f"{name}/") for file in manifest.files):
            yield from _entries(path, folder, manifest)
        elif not is_disposable(path):
            yield path


def is_disposable(path: Path) -> bool:
    """The name alone does not tell."""
    if path.name in _CACHES and path.is_dir():
        return all(inner.is_dir() or inner.suffix in _CACHES[path.name] for inner in path.rglob("*"))
    if path.name == PAGE:
        return is_own_page(path)
    if path.name == STAMP:
        return path.is_file() and bool(_STAMP_TEXT.fullmatch(read_range(path, 0, 200)))
    return path.name in _OF_FILE_MANAGERS and path.is_file()


def _is_as_recorded(path: Path, name: str, manifest: Manifest) -> bool:
    if name == MANIFEST:
        return not manifest.is_edited
    record = manifest.files[name]
    return path.is_file() and path.stat().st_size == record.size and _sha256(path) == record.sha256


def _is_copy(path: Path, origin: Path, made_from: str | None) -> bool:
    """`made_from` is the hash that `origin` had when `fix` made `path` from it."""
    digest = _sha256(origin)
    return digest is not None and digest in (made_from, _sha256(path))


def _sha256(path: Path) -> str | None:
    try:
        return _sha256_at(path, stamp_of(path)) if path.is_file() else None
    except OSError:
        return None


@functools.lru_cache(maxsize=1024)
def _sha256_at(path: Path, stamp: str) -> str:
    """A build looks at its destination before it starts and before the swap, and reads large files once."""
    return sha256_of(path)
