"""Build beside the destination and swap at the end, so that the previous output is always whole."""

import contextlib
import ctypes
import itertools
import os
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from vlmconvert.core.cache import cache_root
from vlmconvert.core.disk_errors import NO_SPACE, cache_error, disk_is_full
from vlmconvert.core.errors import UsageError, VlmconvertError
from vlmconvert.core.flushing import flush_folder
from vlmconvert.core.hub_names import hub_cache
from vlmconvert.core.own_pages import is_own_page
from vlmconvert.core.paths import exists, nearest_existing, size_on_disk
from vlmconvert.core.wording import listed
from vlmconvert.modeldir.files import MANIFEST
from vlmconvert.modeldir.manifest import read_manifest

from .permissions import copy_inner_permissions, copy_permissions, keep_as_private, pass_on_permissions
from .users_files import users_files

_LONGEST_NAME = 230  # 255, less what the lock file adds
_PREVIOUS = "previous"
_AT_CURRENT_FOLDER = -100
_RENAME_EXCHANGE = 2


def check_destination(destination: Path, inputs: Iterable[Path], *, force: bool, original: Path | None = None) -> None:
    """Refuse a destination whose replacement would lose something. `original` is the folder to be copied there."""
    kept = {"the working directory": Path.cwd(), "your home folder": Path.home(), "Python itself": Path(sys.prefix)}
    kept |= {"the Hub's cache": hub_cache(), "vlmconvert's cache": cache_root()}
    kept |= {f"{path}, which the build reads": path for path in inputs}
    for what, path in kept.items():
        spellings = (os.path.realpath(path), os.path.realpath(path.absolute().parent))
        if any(Path(spelling).is_relative_to(destination) for spelling in spellings):
            raise UsageError(f"{destination} would be replaced, but it holds {what}.", "Name a new folder with -o.")
    parent = nearest_existing(destination.parent)
    if not parent.is_dir() or not os.access(parent, os.W_OK) or len(os.fsencode(destination.name)) > _LONGEST_NAME:
        raise UsageError(f"A folder of that name cannot be created in {parent}.", "Name another place with -o.")
    if not exists(destination):
        return
    if not destination.is_dir():
        raise UsageError(f"{destination} is a file.", "Name a folder with -o.")
    if os.path.ismount(destination):
        raise UsageError(
            f"{destination} is a mount point, which cannot be replaced.", "Name a folder inside it with -o."
        )
    if not force and (foreign := users_files(destination, original)):
        message = f"{destination} holds {listed(foreign, most=4)}, which vlmconvert did not write."
        raise UsageError(
            message, "Name a new folder with -o, or pass --force to replace this folder and lose these files."
        )


def refuse_other_model(destination: Path, model: str | None, model_type: str) -> None:
    """For a folder that the user did not name: every recipe.yaml has the same default."""
    with contextlib.suppress(OSError, ValueError):
        earlier = read_manifest(destination / MANIFEST).source
        if (earlier.get("model"), earlier.get("model_type")) != (model, model_type):
            message = (
                f"{destination} holds a build of another model, {earlier.get('model') or earlier.get('model_type')}."
            )
            raise UsageError(message, "Name a folder with -o, or pass --force to replace it.")


def _area_of(destination: Path) -> Path:
    return destination.with_name(f".{destination.name}.vlmconvert")


def leftover_bytes(destination: Path) -> int:
    """What a killed build left beside the destination. It counts as free space, since the next build removes it."""
    area = _area_of(destination)
    restored = 0 if exists(destination) else size_on_disk(area / _PREVIOUS)
    return size_on_disk(area) - restored


@dataclass(frozen=True)
class StagingArea:
    destination: Path
    work: Path
    """Scratch space on the destination's disk, removed at the end."""

    @property
    def model(self) -> Path:
        return self.work / "model"

    @property
    def failure_page(self) -> Path:
        """A name that is free, or that holds the unedited page of an earlier failure."""
        numbers = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
        paths = (self.destination.with_name(f"{self.destination.name}.vlmconvert-failed{n}.html") for n in numbers)
        return next(path for path in paths if not os.path.lexists(path) or is_own_page(path))

    def swap(self) -> None:
        if not self.destination.exists():
            self.model.rename(self.destination)
            return
        flush_folder(self.model)  # the old files must not go while the new ones are in memory only
        mode = stat.S_IMODE(self.destination.stat().st_mode)
        copy_inner_permissions(self.destination, self.model)
        copy_permissions(self.destination, self.model, adding=stat.S_IRWXU)  # moving a folder takes write access
        self._replace()
        if mode & stat.S_IRWXU != stat.S_IRWXU:
            self.destination.chmod(self.destination.stat().st_mode & (mode | ~stat.S_IRWXU))

    def _replace(self) -> None:
        if _exchange(self.model, self.destination):
            return
        try:
            self.destination.rename(self.work.parent / _PREVIOUS)
        except PermissionError as error:
            message = f"{self.destination} cannot be replaced while a program has its files open."
            raise VlmconvertError(message, "Close that program and build again.") from error
        self.model.rename(self.destination)


@contextlib.contextmanager
def staging(destination: Path, patience: float = 0) -> Iterator[StagingArea]:
    """Hold the destination against other builds, and clear what an interrupted one left."""
    area = _area_of(destination)
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        with _locked(area.with_name(f"{area.name}.lock"), destination, patience):
            _clear(area, destination)
            # A name of its own: the worker of a killed build may outlive it by a moment.
            staged = StagingArea(destination, area / f"build-{os.getpid()}")
            try:
                _make_folders(staged)
                yield staged
            finally:
                keep_as_private(destination, staged.failure_page)  # it may show private probes
                _clear(area, destination)
    except OSError as error:
        if known := cache_error(error):
            raise known from error
        if error.errno in NO_SPACE:
            raise disk_is_full(destination.parent) from error
        message = f"{error.filename or destination}: {error.strerror or error}."
        raise VlmconvertError(message, "Check the permissions, or name another folder with -o.") from error


def _make_folders(staged: StagingArea) -> None:
    area = staged.work.parent
    area.mkdir(exist_ok=True)
    keep_as_private(staged.destination, area)
    staged.work.mkdir(stat.S_IRWXU, exist_ok=True)  # it holds copies of the source and of the samples
    staged.model.mkdir()
    if staged.destination.is_dir():
        copy_permissions(staged.destination, staged.model, adding=stat.S_IRWXU)
        pass_on_permissions(staged.destination, staged.work)  # files are also made there, and then moved


def tidy_up(destination: Path) -> None:
    """After a build that was killed, whose process may take a moment to go."""
    with contextlib.suppress(VlmconvertError), staging(destination, patience=5):
        pass


def _clear(area: Path, destination: Path) -> None:
    if (area / _PREVIOUS).exists() and not destination.exists():  # stopped between the two renames
        (area / _PREVIOUS).rename(destination)
    shutil.rmtree(area, ignore_errors=True)


@contextlib.contextmanager
def _locked(path: Path, destination: Path, patience: float) -> Iterator[None]:
    """The system frees the lock when its holder dies, so none is ever stale."""
    lock = FileLock(path, timeout=patience)
    try:
        lock.acquire()
    except Timeout as error:
        raise VlmconvertError(
            f"Another build is writing {destination}.", "Wait for it, or name another folder."
        ) from error
    try:
        yield
    finally:
        # Removed while still held. A build that opened it just before sees that it is gone, and makes a new one.
        with contextlib.suppress(OSError):
            path.unlink()
        lock.release()


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step, where the system can."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    arguments = (_AT_CURRENT_FOLDER, os.fsencode(first), _AT_CURRENT_FOLDER, os.fsencode(second), _RENAME_EXCHANGE)
    return rename is not None and rename(*arguments) == 0
