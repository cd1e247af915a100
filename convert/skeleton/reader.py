"""Read the values of a bound constant from the checkpoint, a stretch at a time."""

import math
import mmap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vlmconvert.core.errors import VlmconvertError
from vlmconvert.ir.floats import TRANSFORMS, Array, widened
from vlmconvert.kinds import F32, NumberType

from ..source.tensors import Tensor
from .model import Binding

_PIECE = 1 << 22


@dataclass(frozen=True)
class Quantized:
    values: Array
    """Packed, as the .bin holds them."""
    scale: Array
    """In f32, so that an overflow of fp16 can still be told from a weight that is not finite."""
    zero_point: Array | None = None
    """One to a byte."""


@dataclass(frozen=True)
class WeightReader:
    folder: Path
    tensors: Mapping[str, Tensor]

    def name_of(self, binding: Binding) -> str:
        return binding.tensor if binding.join else self.tensors[binding.tensor].name

    def run(self, binding: Binding, start: int, count: int) -> tuple[Array, NumberType]:
        """A run of a constant's values, and the type that it is in."""
        stretches = list(binding.join.stretches(start, count)) if binding.join else [(binding.tensor, start, count)]
        tensor = self.tensors[stretches[0][0]]
        mapped = [self.stretch(self.tensors[name], first, length) for name, first, length in stretches]
        stored = mapped[0] if len(mapped) == 1 else np.concatenate(mapped)
        if binding.transform == "transposed":  # its one run is the whole tensor
            return stored.reshape(tensor.shape).T.reshape(-1), tensor.dtype
        if binding.transform == "copy":
            return stored, tensor.dtype
        with np.errstate(all="ignore"):
            return TRANSFORMS[binding.transform](widened(stored, tensor.dtype)), F32

    def rounded(
        self, binding: Binding, element_type: NumberType, group: int | None, start: int, count: int
    ) -> Quantized | None:
        """Whole groups of a constant, if the checkpoint already holds them in this type."""
        return None

    def floats(self, binding: Binding, start: int, count: int) -> Array:
        """In f32."""
        return widened(*self.run(binding, start, count))

    def pieces(self, binding: Binding, shape: tuple[int, ...], whole_axes: tuple[int, ...]) -> Iterator[Array]:
        """In f32, cut along the first axis unless that has to stay whole."""
        per_row = math.prod(shape[1:])
        is_whole = binding.transform == "transposed" or any(axis % len(shape) == 0 for axis in whole_axes)
        rows = shape[0] if is_whole else max(1, _PIECE // per_row)
        for first in range(0, shape[0], rows):
            taken = min(rows, shape[0] - first)
            yield self.floats(binding, first * per_row, taken * per_row).reshape(taken, *shape[1:])

    def stretch(self, tensor: Tensor, start: int, count: int) -> Array:
        """Only this stretch is mapped, and only while the array lives, so it never adds up in memory."""
        width = tensor.dtype.size
        first = (tensor.offset or 0) + start * width
        lead = first % mmap.ALLOCATIONGRANULARITY
        with (self.folder / tensor.file).open("rb", buffering=0) as file:
            pages = mmap.mmap(file.fileno(), lead + count * width, access=mmap.ACCESS_READ, offset=first - lead)
        return np.frombuffer(pages, tensor.dtype.storage, count, lead)


def not_finite(tensor: str) -> VlmconvertError:
    return VlmconvertError(f"{tensor} holds NaN or infinity.", "The checkpoint is damaged, or its training diverged.")
