"""Files for the images that a table holds in its cells. They are deleted when the process ends."""

import atexit
import contextlib
import functools
import hashlib
from pathlib import Path

from vlmconvert.core.cache import work_folder

_SUFFIX = ".from-a-cell"


@functools.cache
def held_folder() -> Path:
    stack = contextlib.ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(work_folder())


def saved(image: bytes) -> Path:
    path = held_folder() / (hashlib.sha256(image).hexdigest()[:24] + _SUFFIX)
    if not path.exists():
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        path.write_bytes(image)
    return path


def is_saved(path: Path) -> bool:
    return path.suffix == _SUFFIX
