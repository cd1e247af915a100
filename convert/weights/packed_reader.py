"""Read the layers of a GPTQ or AWQ checkpoint: as the integers that they are, or as the floats that those mean."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from vlmconvert.core.errors import VlmconvertError
from vlmconvert.ir.floats import Array, narrowed, widened
from vlmconvert.kinds import I4, U4, NumberType

from ..compress import kernels
from ..skeleton.model import Binding
from ..skeleton.reader import Quantized, WeightReader, not_finite
from ..source.formats import NAME_THE_ORIGINAL
from ..source.packing import PER_WORD, PackedLayer, Packing
from ..source.quantizers import AWQ
from ..source.tensors import Tensor

_MIDDLE = 8
_AWQ_PLACES = (0, 4, 1, 5, 2, 6, 3, 7)
"""Where each of eight neighbouring outputs lies in its word."""


@dataclass(frozen=True)
class _Groups:
    """One line for each, in the order of the weight."""

    integers: Array
    scales: Array
    zero_points: Array


@dataclass(frozen=True)
class PackedReader(WeightReader):
    packing: Packing

    def stretch(self, tensor: Tensor, start: int, count: int) -> Array:
        if tensor.name not in self.packing.layers:
            return super().stretch(tensor, start, count)
        size = self._group_size(tensor)
        groups = self._groups(tensor, start // size, -(-(start + count) // size))
        values = (groups.integers.astype(np.float32) - groups.zero_points) * groups.scales
        return narrowed(values.reshape(-1)[start % size :][:count], tensor.dtype)

    def read(self, tensor: Tensor) -> Any:
        """In torch, as a TensorReader gives it."""
        import torch

        data = torch.tensor(self.stretch(tensor, 0, tensor.count).view(np.uint8))
        return data.view(getattr(torch, tensor.dtype.torch_name)).reshape(tensor.shape)

    def rounded(
        self, binding: Binding, element_type: NumberType, group: int | None, start: int, count: int
    ) -> Quantized | None:
        if binding.tensor not in self.packing.layers or element_type not in (I4, U4):
            return None
        tensor = self.tensors[binding.tensor]
        if binding.transform != "copy" or group != self._group_size(tensor):
            message = f"The graph holds {tensor.name} in other groups than the checkpoint."
            raise VlmconvertError(message, NAME_THE_ORIGINAL)
        groups = self._groups(tensor, start // group, (start + count) // group)
        if element_type == U4:
            return Quantized(kernels.packed(groups.integers), groups.scales, groups.zero_points)
        if (groups.zero_points != _MIDDLE).any():
            message = f"config.json says that the weights are symmetric, and {tensor.name} is not."
            raise VlmconvertError(message, "Set sym to false in its quantization_config.")
        return Quantized(kernels.packed(groups.integers - np.uint8(_MIDDLE)), groups.scales)

    def _group_size(self, weight: Tensor) -> int:
        return weight.count // self.packing.layers[weight.name].scales.count

    def _groups(self, weight: Tensor, first: int, end: int) -> _Groups:
        layer = self.packing.layers[weight.name]
        per_output = layer.scales.shape[0]
        size = self._group_size(weight)
        self._refuse_scattered_groups(layer, size)

        # Whole words of outputs, of which the groups that were asked for are cut out at the end.
        words = slice(first // (per_output * PER_WORD), -(-end // (per_output * PER_WORD)))
        outputs = slice(words.start * PER_WORD, words.stop * PER_WORD)
        wanted = slice(first - outputs.start * per_output, end - outputs.start * per_output)

        stored = self._whole(layer.integers)
        is_awq = self.packing.layout == AWQ
        integers = self._nibbles(stored[:, words]).T if is_awq else self._nibbles(stored[:, outputs].T)
        zero_points = (self._nibbles(self._whole(layer.zero_points)[:, words]).T + self.packing.zero_point_offset) % 16
        scales = widened(np.ascontiguousarray(self._whole(layer.scales)[:, outputs].T), layer.scales.dtype)
        if not np.isfinite(scales).all():
            raise not_finite(layer.scales.name)
        return _Groups(
            integers.reshape(-1, size)[wanted], scales.reshape(-1, 1)[wanted], zero_points.reshape(-1, 1)[wanted]
        )

    def _refuse_scattered_groups(self, layer: PackedLayer, size: int) -> None:
        numbers = layer.group_numbers
        if numbers and (self._whole(numbers) != np.arange(numbers.count) // size).any():
            message = f"{numbers.name} puts inputs that are not neighbours into one group, which OpenVINO cannot."
            raise VlmconvertError(message, NAME_THE_ORIGINAL)

    def _whole(self, tensor: Tensor) -> Array:
        return super().stretch(tensor, 0, tensor.count).reshape(tensor.shape)

    def _nibbles(self, words: Array) -> Array:
        """Each line of words becomes a line of their values, one to a byte."""
        pairs = np.ascontiguousarray(words).view(np.uint8)
        nibbles = np.stack([pairs & 15, pairs >> 4], axis=-1).reshape(len(words), -1, PER_WORD)
        ordered = nibbles[..., _AWQ_PLACES] if self.packing.layout == AWQ else nibbles
        return ordered.reshape(len(words), -1)
