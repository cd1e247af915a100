"""Stand-in weights that can be recognised in a traced graph, whatever name they have there.

Each tensor gets random marks and NaNs, and is otherwise untouched zeros. A constant with a tensor's marks is that
tensor. Arithmetic carries a NaN along, and a slice between the marks is uniform, so a constant that shows neither does
not depend on any weight.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from vlmconvert.ir.floats import TRANSFORMS, Array, narrowed, untouched_zeros, widened
from vlmconvert.kinds import FLOATS, NumberType

from ..skeleton.model import Binding, Unstreamable
from ..source.tensors import Tensor

_MARKED_WHOLE = 1 << 14
_MARKS = 32
_SUSPICIOUS_FROM = 32
"""Graphs fill shorter constants with one value on their own account."""


@dataclass(frozen=True)
class _Print:
    tensor: Tensor
    places: Array
    values: Array

    def variants(self) -> Iterator[tuple[str, Array, Array]]:
        shape = self.tensor.shape
        for transform, function in TRANSFORMS.items():
            if transform != "transposed":
                yield transform, self.places, function(self.values)
            elif len(shape) == 2 and min(shape) > 1:
                yield transform, self.places % shape[1] * shape[0] + self.places // shape[1], self.values


def _print_of(tensor: Tensor, generator: np.random.Generator) -> _Print:
    count = tensor.count
    places = np.arange(count) if count <= _MARKED_WHOLE else np.r_[:_MARKS, count - _MARKS : count]
    # Exact in bf16 and fp16, and never a round number that the graph might hold for itself.
    mantissas = 129 + 2 * generator.integers(64, size=len(places))
    exponents = generator.integers(-13, -7, size=len(places))
    values = np.ldexp(mantissas, exponents).astype(np.float32)
    values[1:-1:3] = np.nan
    return _Print(tensor, places, values)


class Fingerprints:
    def __init__(self, tensors: Iterable[Tensor]) -> None:
        self._generator = np.random.default_rng(0)
        self._prints: dict[str, _Print] = {}
        # The first and the last value stay where they are under every transform.
        self._by_ends: dict[tuple[int, float, float], list[tuple[Binding, Array, Array]]] = defaultdict(list)
        for tensor in sorted((t for t in tensors if t.dtype in FLOATS and t.count), key=lambda tensor: tensor.name):
            self.add(tensor)

    def add(self, tensor: Tensor) -> None:
        mark = self._prints[tensor.name] = _print_of(tensor, self._generator)
        for transform, places, values in mark.variants():
            found = Binding(tensor.name, transform), places, values
            self._by_ends[tensor.count, float(values[0]), float(values[-1])].append(found)

    def stand_in(self, tensor: Tensor) -> Array:
        """The tensor's bytes."""
        data = untouched_zeros(tensor.count * tensor.dtype.size)
        element_type = tensor.dtype
        if mark := self._prints.get(tensor.name):
            data.view(element_type.storage)[mark.places] = narrowed(mark.values, element_type)
        return data

    def identify(self, stored: Array, element_type: NumberType) -> Binding | None:
        """`stored` is flat. Only its marks are read."""
        first, last = widened(stored[[0, -1]], element_type)
        found = [
            binding
            for binding, places, values in self._by_ends.get((len(stored), float(first), float(last)), ())
            if np.array_equal(widened(stored[places], element_type), values, equal_nan=True)
        ]
        if len({binding.tensor for binding in found}) > 1:
            raise Unstreamable(f"{found[0].tensor} and {found[1].tensor} are too small to be told apart")
        return found[0] if found else None


def may_depend_on_weights(stored: Array, element_type: NumberType) -> bool:
    values = widened(stored, element_type)
    return bool(np.isnan(values).any() or (len(values) >= _SUSPICIOUS_FROM and (values == values[0]).all()))
