"""Which constants of a graph are its learned matrices, and how they are stored."""

import functools
import math
from collections import Counter
from dataclasses import dataclass

from vlmconvert.ir.graph import Constant, Graph, Layer, constant_of
from vlmconvert.kinds import CHANNEL_WISE, FLOATS, FOUR_BITS, NumberType, WeightFormat

LARGEST_FP16 = 65504
_WEIGHT_PORTS = {"MatMul": 1, "Convolution": 1, "GroupConvolution": 1, "Gather": 0}
_DECOMPRESSION = ("Convert", "Multiply", "Subtract", "Reshape", "Transpose")


@dataclass(frozen=True)
class Weight:
    reader: Layer
    values: Constant
    scale: Constant | None
    has_zero_point: bool

    @property
    def format(self) -> WeightFormat | NumberType:
        """The type of its values, where that belongs to no format of ours."""
        return WeightFormat.of(self.values.type) or self.values.type

    @property
    def parameter_name(self) -> str:
        return parameter_name(self.values.name)

    @property
    def group_size(self) -> int:
        """CHANNEL_WISE also where it has no scale."""
        grouped = self.scale is not None and len(self.values.shape) > len(self._unpacked_shape)
        return self.values.shape[-1] if grouped else CHANNEL_WISE

    @property
    def _unpacked_shape(self) -> tuple[int | None, ...]:
        return self.reader.input(_WEIGHT_PORTS[self.reader.type]).shape or ()

    def __str__(self) -> str:
        if self.format not in FOUR_BITS:
            return str(self.format)
        groups = "channel-wise" if self.group_size == CHANNEL_WISE else f"group {self.group_size}"
        if self.format == WeightFormat.NF4:
            return f"{self.format} {groups}"
        symmetry = "asymmetric" if self.has_zero_point else "symmetric"
        return f"{self.format} {symmetry} {groups}"


def parameter_name(constant: str) -> str:
    """The name that a constant had in its PyTorch module."""
    return constant.removeprefix("self.").removesuffix("_compressed").replace("_openvino_orig_", "")


@functools.lru_cache(maxsize=16)
def weights_of(graph: Graph) -> list[Weight]:
    found = (_weight(graph, layer) for layer in graph.of_type(*_WEIGHT_PORTS))
    return [weight for weight in found if weight]


def _weight(graph: Graph, reader: Layer) -> Weight | None:
    layer = graph.source(reader, _WEIGHT_PORTS[reader.type])
    scale = None
    has_zero_point = False
    for _ in range(8):  # bounded, since a damaged graph may hold a cycle
        if layer is None or layer.type not in _DECOMPRESSION:
            break
        has_zero_point |= layer.type == "Subtract"
        if layer.type == "Multiply" and (factor := graph.source(layer, 1)) and factor.type == "Const":
            scale = constant_of(factor)
        layer = graph.source(layer, 0)
    if layer is None or layer.type != "Const":
        return None
    values = constant_of(layer)
    is_matrix = sum(size > 1 for size in values.shape) >= 2 and (values.type in FLOATS or scale is not None)
    return Weight(reader, values, scale, has_zero_point) if is_matrix else None


def describe_formats(graph: Graph) -> str:
    """The formats that the weights are really in, the commonest first."""
    counts: Counter[str] = Counter()
    for weight in weights_of(graph):
        counts[str(weight)] += math.prod(weight.values.shape)
    if len(counts) < 2:
        return next(iter(counts), "no weights")
    return ", ".join(f"{name} ({count / max(1, counts.total()):.0%})" for name, count in counts.most_common())


def table_rows(graph: Graph) -> int | None:
    """The rows of the largest table that the graph looks up."""
    tables = [weight.values for weight in weights_of(graph) if weight.reader.type == "Gather"]
    return max(tables, key=lambda table: table.size).shape[0] if tables else None
