"""The names and shapes in a checkpoint, from the headers of its files."""

import io
import json
import math
import pickle
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from vlmconvert.core.errors import UsageError
from vlmconvert.core.repository import RemoteFile, Repository
from vlmconvert.core.textfiles import is_lfs_pointer
from vlmconvert.core.wording import shortened

FLOAT_BYTES = {"F32": 4, "F16": 2, "BF16": 2}
INTEGER_TYPES = {"I64": "int64", "I32": "int32", "U8": "uint8", "BOOL": "bool"}
_LONGEST_HEADER = 100 << 20  # the safetensors format's own limit
_FIRST_READ = 256 << 10
_STORAGES = {"FloatStorage": "F32", "HalfStorage": "F16", "BFloat16Storage": "BF16"}


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]
    dtype: str
    file: str
    offset: int | None = None
    """Where its bytes start in a safetensors file."""
    is_linear: bool | None = None
    """Whether a matrix product reads it, where a graph tells."""

    @property
    def count(self) -> int:
        return math.prod(self.shape)


def read_tensors(repository: Repository, files: list[str]) -> tuple[Tensor, ...]:
    with ThreadPoolExecutor(8) as pool:
        return tuple(
            tensor for found in pool.map(lambda file: _tensors_in(repository, file), files) for tensor in found
        )


def _tensors_in(repository: Repository, file: str) -> list[Tensor]:
    start = repository.read(file, 0, _FIRST_READ)
    if is_lfs_pointer(start):
        raise UsageError(
            f"{file} in {repository.name} is a Git LFS pointer, not the weights.", "Run `git lfs pull` there."
        )
    try:
        return (
            _safetensors(repository, file, start)
            if file.endswith(".safetensors")
            else _pickled(repository, file, start)
        )
    except (
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
        EOFError,
        pickle.UnpicklingError,
        zipfile.BadZipFile,
    ) as error:
        message = f"{file} in {repository.name} is damaged: {shortened(error, 160)}."
        raise UsageError(message, "Download or save the checkpoint again.") from error


def _safetensors(repository: Repository, file: str, start: bytes) -> list[Tensor]:
    length, size = int.from_bytes(start[:8], "little"), repository.sizes[file]
    if not 0 < length <= min(_LONGEST_HEADER, size - 8):
        raise ValueError("it has no safetensors header")
    header = json.loads(start[8 : 8 + length] if 8 + length <= len(start) else repository.read(file, 8, length))
    header.pop("__metadata__", None)
    needed = 8 + length + max((entry["data_offsets"][1] for entry in header.values()), default=0)
    if size < needed:
        raise ValueError(f"it is cut short, with {size:,} of {needed:,} bytes")
    return [
        Tensor(name, tuple(map(int, entry["shape"])), str(entry["dtype"]), file, 8 + length + entry["data_offsets"][0])
        for name, entry in header.items()
    ]


class _StateDict(dict[str, Any]):
    """Takes the attributes that torch sets on its OrderedDict."""


class _ShapesOnly(pickle.Unpickler):
    """Imports and calls nothing that the file names: each name that a state dict needs has a harmless double."""

    file = ""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return _StateDict
        if module == "torch._utils" and name.startswith("_rebuild_tensor"):
            return lambda dtype, offset, shape, *_: (dtype, tuple(shape))
        if (module, name) == ("torch._utils", "_rebuild_parameter"):
            return lambda tensor, *_: tensor
        if module == "torch" and name.endswith("Storage"):
            return _STORAGES.get(name, name)
        raise UsageError(
            f"{self.file} holds more than weights: loading it would call {shortened(f'{module}.{name}')}.",
            "Save the model with save_pretrained, which writes safetensors.",
        )

    def persistent_load(self, reference: Any) -> Any:
        return reference[1]


def _pickled(repository: Repository, file: str, start: bytes) -> list[Tensor]:
    stream = io.BufferedReader(RemoteFile(repository, file), _FIRST_READ)

    def load(source: Any) -> Any:
        unpickler = _ShapesOnly(source)
        unpickler.file = file
        return unpickler.load()

    if start.startswith(b"PK"):
        with zipfile.ZipFile(stream) as archive:
            state = load(
                archive.open(next((name for name in archive.namelist() if name.endswith("data.pkl")), "data.pkl"))
            )
    else:  # the old format: a magic number, a version and the platform come first
        state = [load(stream) for _ in range(4)][-1]
    return [Tensor(name, tuple(map(int, shape)), dtype, file) for name, (dtype, shape) in state.items()]
