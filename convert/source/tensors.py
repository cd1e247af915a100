"""The names and shapes in a checkpoint, from the headers of its files."""

import io
import itertools
import json
import math
import pickle
import struct
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

from vlmconvert.core.errors import UsageError
from vlmconvert.core.repository import RemoteFile, Repository
from vlmconvert.core.textfiles import is_lfs_pointer
from vlmconvert.core.wording import shortened
from vlmconvert.kinds import BF16, BOOLEAN, F16, F32, F64, FLOATS, I32, I64, U8, NumberType

_LONGEST_HEADER = 100 << 20  # the safetensors format's own limit
_FIRST_READ = 256 << 10
_STORAGES = {"FloatStorage": F32, "HalfStorage": F16, "BFloat16Storage": BF16, "DoubleStorage": F64}
_STORAGES |= {"LongStorage": I64, "IntStorage": I32, "ByteStorage": U8, "BoolStorage": BOOLEAN}
_SAMPLED = 64
_COMPARED_AT_ONCE = 16 << 20
_ALIGNMENT = 64
_ZIP_HEADER = struct.Struct("<26xHH")
"""It ends with the lengths of the two fields that lie between it and an entry's bytes."""


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]
    dtype: NumberType
    file: str
    offset: int | None = None
    """Where its bytes start in its file, if they lie there as they are."""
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


def first_values(repository: Repository, tensor: Tensor) -> tuple[float, ...]:
    """The start of a tensor of floats."""
    count = min(tensor.count, _SAMPLED)
    data = repository.read(tensor.file, tensor.offset or 0, count * tensor.dtype.size)
    if tensor.dtype == BF16:  # the upper half of an f32
        data = b"".join(b"\0\0" + data[at : at + 2] for at in range(0, len(data), 2))
    return struct.unpack(f"<{count}{'e' if tensor.dtype == F16 else 'f'}", data)


def are_equal(repository: Repository, tensor: Tensor, other_repository: Repository, other: Tensor) -> bool:
    """Whether two tensors of floats have the same bytes."""
    if (tensor.shape, tensor.dtype) != (other.shape, other.dtype) or tensor.offset is None or other.offset is None:
        return False
    if (repository, tensor.file, tensor.offset) == (other_repository, other.file, other.offset):
        return True
    if tensor.dtype not in FLOATS or first_values(repository, tensor) != first_values(other_repository, other):
        return False  # without fetching more from the Hub
    size = tensor.count * tensor.dtype.size
    for at in range(0, size, _COMPARED_AT_ONCE):
        length = min(_COMPARED_AT_ONCE, size - at)
        ours = repository.read(tensor.file, tensor.offset + at, length)
        if ours != other_repository.read(other.file, other.offset + at, length):
            return False
    return True


def safetensors_format(repository: Repository, file: str) -> str | None:
    """The library that a file says it is for. A damaged file is left to `read_tensors`."""
    try:
        return str(_header(repository, file, repository.read(file, 0, _FIRST_READ))[0]["__metadata__"]["format"])
    except (ValueError, KeyError, TypeError):
        return None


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


def _header(repository: Repository, file: str, start: bytes) -> tuple[Any, int]:
    length = int.from_bytes(start[:8], "little")
    if not 0 < length <= min(_LONGEST_HEADER, repository.sizes[file] - 8):
        raise ValueError("it has no safetensors header")
    return json.loads(start[8 : 8 + length] if 8 + length <= len(start) else repository.read(file, 8, length)), length


def _safetensors(repository: Repository, file: str, start: bytes) -> list[Tensor]:
    header, length = _header(repository, file, start)
    header.pop("__metadata__", None)
    size = repository.sizes[file]
    needed = 8 + length + max((entry["data_offsets"][1] for entry in header.values()), default=0)
    if size < needed:
        raise ValueError(f"it is cut short, with {size:,} of {needed:,} bytes")
    return [
        Tensor(
            name,
            tuple(map(int, entry["shape"])),
            NumberType.from_checkpoint(str(entry["dtype"])),
            file,
            8 + length + entry["data_offsets"][0],
        )
        for name, entry in header.items()
    ]


class _StateDict(dict[str, Any]):
    """Takes the attributes that torch sets on its OrderedDict."""


class _Pickled(NamedTuple):
    dtype: NumberType
    storage: str | None
    """The key of its bytes, if they are in order."""
    first: int
    shape: tuple[int, ...]


def _rebuilt(storage: tuple[NumberType, str], first: int, shape: tuple[int, ...], strides: Any, *_: Any) -> _Pickled:
    in_order = all(shape[axis] == 1 or stride == math.prod(shape[axis + 1 :]) for axis, stride in enumerate(strides))
    return _Pickled(storage[0], storage[1] if in_order else None, first, shape)


class _ShapesOnly(pickle.Unpickler):
    """Imports and calls nothing that the file names: each name that a state dict needs has a harmless double."""

    file = ""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return _StateDict
        if (module, name) == ("torch._utils", "_rebuild_tensor_v3"):  # it names a type that has no storage class
            return lambda storage, first, shape, strides, _, __, dtype, *___: _Pickled(dtype, None, first, shape)
        if module == "torch._utils" and name.startswith("_rebuild_tensor"):
            return _rebuilt
        if module == "torch" and name.startswith("float8"):
            return NumberType.from_checkpoint(name.replace("float", "f").upper())
        if (module, name) == ("torch._utils", "_rebuild_parameter"):
            return lambda tensor, *_: tensor
        if module in ("torch", "torch.storage") and name.endswith("Storage"):
            return _STORAGES.get(name) or NumberType.from_checkpoint(name)
        raise UsageError(
            f"{self.file} holds more than weights: loading it would call {shortened(f'{module}.{name}')}.",
            "Save the model with save_pretrained, which writes safetensors.",
        )

    def persistent_load(self, reference: Any) -> Any:
        return reference[1:3]


def _pickled(repository: Repository, file: str, start: bytes) -> list[Tensor]:
    stream = io.BufferedReader(RemoteFile(repository, file), _FIRST_READ)

    def load(source: Any) -> Any:
        unpickler = _ShapesOnly(source)
        unpickler.file = file
        return unpickler.load()

    starts: dict[str | None, int] = {}
    if start.startswith(b"PK"):
        with zipfile.ZipFile(stream) as archive:
            state = load(
                archive.open(next((name for name in archive.namelist() if name.endswith("data.pkl")), "data.pkl"))
            )
            starts = _storage_starts(archive, repository, file)
    else:  # the old format: a magic number, a version and the platform come first
        state = [load(stream) for _ in range(4)][-1]

    def offset(tensor: _Pickled) -> int | None:
        known = tensor.storage in starts and tensor.dtype.size
        return starts[tensor.storage] + tensor.first * tensor.dtype.size if known else None

    if not all(isinstance(one.dtype, NumberType) for one in state.values()):
        raise ValueError("a tensor has no type")
    return [Tensor(name, tuple(map(int, one.shape)), one.dtype, file, offset(one)) for name, one in state.items()]


def _storage_starts(archive: zipfile.ZipFile, repository: Repository, file: str) -> dict[str | None, int]:
    """On the Hub, where each look is a request, they are inferred from how torch aligns its entries."""
    starts: dict[str | None, int] = {}
    for entry, following in itertools.pairwise(sorted(archive.infolist(), key=lambda entry: entry.header_offset)):
        folder, _, key = entry.filename.rpartition("/")
        if not folder.endswith("/data") or entry.compress_type != zipfile.ZIP_STORED:
            continue
        if repository.commit:
            starts[key] = (following.header_offset - entry.file_size) // _ALIGNMENT * _ALIGNMENT
        else:
            header = repository.read(file, entry.header_offset, _ZIP_HEADER.size)
            starts[key] = entry.header_offset + _ZIP_HEADER.size + sum(_ZIP_HEADER.unpack(header))
    return starts
