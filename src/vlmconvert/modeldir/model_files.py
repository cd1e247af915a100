"""Which files of a directory belong to the model, as opposed to what its owner keeps beside it."""

import re

from vlmconvert.core import textfiles
from vlmconvert.modeldir.directory import ModelDirectory
from vlmconvert.modeldir.files import CONFIGS, is_model_file


def model_files(directory: ModelDirectory) -> list[str]:
    return [*filter(is_model_file, directory.sizes), *_code(directory)]


def _code(directory: ModelDirectory) -> set[str]:
    """The modules that the configs name, and those that they import."""
    configs = (directory.start(name, directory.sizes[name]) for name in CONFIGS if name in directory.sizes)
    text = "".join(textfiles.decode(data, "replace") for data in configs)
    found: set[str] = set()
    waiting = re.findall(r'(?:"|--)(\w+)\.\w+"', text)
    while waiting:
        if (name := f"{waiting.pop()}.py") in directory.sizes and name not in found:
            found.add(name)
            code = directory.start(name, directory.sizes[name]).decode(errors="replace")
            waiting += re.findall(r"(?m)^\s*from\s+\.(?:\s+import\s+)?(\w+)", code)
    return found
