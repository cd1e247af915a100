"""Turn the system's refusal of a file into an error that names the right disk."""

import errno
import os
import shutil
from pathlib import Path

from vlmconvert.core.cache import MOVE_CACHE, cache_root
from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.paths import exists, nearest_existing
from vlmconvert.core.wording import byte_size

NO_SPACE = (errno.ENOSPC, errno.EFBIG, getattr(errno, "EDQUOT", errno.ENOSPC))
# The file that did not fit may have been removed again, so a disk that was full can show some room.
_NEARLY_FULL = 100 << 20
_FREE_THE_CACHE = "Run `vlmconvert cache clear`, or set VLMCONVERT_CACHE to a folder on another disk."


def disk_is_full(folder: Path) -> VlmconvertError:
    """A failed write does not tell its file, so this looks whether the cache's disk or that of `folder` is full."""
    cache = nearest_existing(cache_root())
    beside = nearest_existing(folder.absolute())
    free = shutil.disk_usage(cache).free
    is_apart = cache.stat().st_dev != beside.stat().st_dev
    if folder.is_relative_to(cache_root()) or (is_apart and free < min(shutil.disk_usage(beside).free, _NEARLY_FULL)):
        message = f"The disk of the cache {cache_root()} is full: it has {byte_size(free)} free."
        return VlmconvertError(f"{message} Any earlier output is unchanged.", _FREE_THE_CACHE)
    return VlmconvertError(
        f"The disk of {folder} is full, or it refused a file that large. Any earlier output is unchanged.",
        "Free some space, or choose another disk with -o.",
    )


def cache_error(error: BaseException) -> VlmconvertError | None:
    """Return None unless the error comes from a cache that is full, read-only or has just been cleared."""
    if not isinstance(error, OSError) or not isinstance(error.filename, str | os.PathLike):
        return None
    path = Path(error.filename)
    if not path.is_relative_to(cache_root()):
        return None
    if error.errno in NO_SPACE:
        return disk_is_full(path)
    if error.errno != errno.ENOENT:
        return VlmconvertError(f"{path} in the cache cannot be used: {error.strerror}.", MOVE_CACHE)
    if exists(path.parent):
        return None
    return VlmconvertError(f"The cache {cache_root()} was cleared while it was in use.", "Run the command again.")


def file_error(error: BaseException) -> VlmconvertError | None:
    """Return None unless the system refused a file, which is no fault of vlmconvert's."""
    if known := cache_error(error):
        return known
    if not isinstance(error, OSError):
        return None
    if error.errno in NO_SPACE:
        message = f"{error.filename or 'A file'} cannot be written: {error.strerror}."
        return VlmconvertError(message, "Free some space on its disk, and on that of the cache (VLMCONVERT_CACHE).")
    if error.filename and error.strerror:
        return VlmconvertError(f"{error.filename}: {error.strerror}.", "Check the path and its permissions.")
    return None
