"""The cache folder, and the logs kept in it."""

import contextlib
import os
import re
import secrets
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import platformdirs

from vlmconvert.core.errors import UsageError

LOGS_KEPT = 50
KEPT_COMPILES = "vlmconvert-npu-blobs"
_HEX = "[0-9a-f]"
# VLMCONVERT_CACHE may name a folder that holds other things too, and only these are ever removed.
OWN_ENTRIES = {
    "graphs": (f"*-{_HEX * 24}", ".partial-????????"),
    "toolchains": tuple(
        f"{kind}-{_HEX * 12}{end}"
        for kind in ("transformers-[0-9]*", "npu-compiler")
        for end in ("", ".lock", ".partial*")
    ),
    "readings": (f"*-{_HEX * 24}",),
    "answers": (f"answers-{_HEX * 24}",),
    "fits": (f"fit-{_HEX * 24}", f"fit-{_HEX * 24}.lock"),
    "compiles": (f"passed-{_HEX * 24}",),
    "compiled": (f"vlmconvert-{_HEX * 24}-*", KEPT_COMPILES),
    "work": (f"vlmconvert-{_HEX * 24}-*",),
    "logs": (f"{'[0-9]' * 8}-{'[0-9]' * 6}-*.vlmconvert.log",),
}


def cache_root() -> Path:
    chosen = os.environ.get("VLMCONVERT_CACHE")
    return Path(chosen).expanduser().absolute() if chosen else platformdirs.user_cache_path("vlmconvert", False)


def cache_folder(name: str) -> Path:
    folder = cache_root() / name
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(
            f"The cache folder {folder} cannot be created: {error.strerror}.",
            "Set VLMCONVERT_CACHE to a folder that you can write to.",
        ) from error
    return folder


@contextlib.contextmanager
def work_folder(kind: str = "work") -> Iterator[Path]:
    """Not in the system's temporary folder, which may be held in memory."""
    prefix = f"vlmconvert-{secrets.token_hex(12)}-"  # a name that no folder of the user's has
    with tempfile.TemporaryDirectory(prefix=prefix, dir=cache_folder(kind), ignore_cleanup_errors=True) as name:
        yield Path(name)


def new_log(label: str) -> Path:
    folder = cache_folder("logs")
    for old in sorted(folder.glob(*OWN_ENTRIES["logs"]))[:-LOGS_KEPT]:
        with contextlib.suppress(OSError):
            old.unlink()
    label = re.sub(r"[^\w.-]+", "-", label)[:60]
    handle, name = tempfile.mkstemp(".vlmconvert.log", f"{time.strftime('%Y%m%d-%H%M%S')}-{label}-", folder)
    os.close(handle)
    return Path(name)
