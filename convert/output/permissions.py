"""Give a new folder the permissions of the one that it replaces or copies."""

import contextlib
import os
import stat
import sys
from pathlib import Path

_ACCESS_LISTS = ("system.posix_acl_access", "system.posix_acl_default")
_READING = {stat.S_IRWXG: stat.S_IRGRP, stat.S_IRWXO: stat.S_IROTH}


def copy_permissions(old: Path, new: Path, *, adding: int = 0) -> None:
    """The owner, the group, the access lists and the mode, as far as this user and this disk allow."""
    status = old.stat()
    mode = stat.S_IMODE(status.st_mode) | adding
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            os.chown(new, -1, status.st_gid)
            os.chown(new, status.st_uid, -1)
        if new.stat().st_gid != status.st_gid:
            mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3  # another group gets no more than everyone
    if sys.platform == "linux":
        for name in _ACCESS_LISTS:
            with contextlib.suppress(OSError):
                os.removexattr(new, name)
            with contextlib.suppress(OSError):
                os.setxattr(new, name, os.getxattr(old, name))
    with contextlib.suppress(OSError):
        new.chmod(mode)


def pass_on_permissions(old: Path, private: Path) -> None:
    """Whatever is made below `private` inherits the group and the access list that it would get in `old`."""
    copy_permissions(old, private, adding=stat.S_IRWXU)
    with contextlib.suppress(OSError):
        private.chmod(private.stat().st_mode & ~(stat.S_IRWXG | stat.S_IRWXO))


def copy_inner_permissions(old: Path, new: Path) -> None:
    """For each file and folder that both hold."""
    for path in sorted(new.rglob("*"), reverse=True):
        earlier = old / path.relative_to(new)
        if earlier.exists() and earlier.is_dir() == path.is_dir() and not path.is_symlink():
            copy_permissions(earlier, path, adding=stat.S_IRWXU if path.is_dir() else 0)


def keep_as_private(original: Path, new: Path) -> None:
    """Close `new` to the group and to others, if they cannot read `original`."""
    with contextlib.suppress(OSError):
        mode = stat.S_IMODE(new.stat().st_mode)
        for rights, reading in _READING.items():
            if not original.stat().st_mode & reading:
                mode &= ~rights
        new.chmod(mode)
