"""Write files out to the disk. Until then, a power cut can leave one empty or cut short, even after a rename."""

import os
import sys
from pathlib import Path


def flush_file(path: Path) -> None:
    with path.open("r+b" if sys.platform == "win32" else "rb") as file:  # only Windows asks for the right to write
        os.fsync(file.fileno())


def flush_folder(folder: Path) -> None:
    for path in folder.rglob("*"):
        if not path.is_symlink() and path.is_file():
            flush_file(path)
