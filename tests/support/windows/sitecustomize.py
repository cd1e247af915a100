"""Put on PYTHONPATH, this holds every Python process to what Windows allows. It needs Linux's /proc."""

import contextlib
import os
import sys
from pathlib import Path

ROOT = os.environ["AS_ON_WINDOWS_UNDER"]


def mapped_files():
    for maps in Path("/proc").glob("[0-9]*/maps"):
        with contextlib.suppress(OSError):
            yield from (line.split(maxsplit=5)[-1] for line in maps.read_text("utf-8").splitlines() if ROOT in line)


def refuse(event, arguments):
    if event in ("os.symlink", "os.fork"):
        raise PermissionError(1, f"{event} is not allowed")
    truncates = event == "open" and isinstance(arguments[0], str | Path) and arguments[2] & os.O_TRUNC
    if event in ("os.rename", "os.remove") or truncates:
        names = [os.fsdecode(name) for name in arguments[: 2 if event == "os.rename" else 1]]
        for name in (name for name in names if name.startswith(ROOT)):
            if any(f"{file}/".startswith(f"{name}/") for file in mapped_files()):
                raise PermissionError(13, "The file is mapped by a process", name)


sys.addaudithook(refuse)
