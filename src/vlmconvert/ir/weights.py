"""Which constants of a graph are its learned matrices, and how they are stored."""

import functools
import math
from collections import Counter
from dataclasses import dataclass

from vlmconvert.ir.graph import Constant, Graph, Layer, constant_of
from vlmconvert.kinds import CHANNEL_WISE, F4E2M1, F8E4M3, F8E8M0, FLOATS, FOUR_BITS, U4, NumberType, WeightFormat

LARGEST_FP16 = 65504
CODEBOOK_INDICES = "_nncf_codebook_idxs"
"""NNCF ends their name with this, and gives the weight's own name to the codebook."""
_WEIGHT_PORTS = {"MatMul": 1, "Convolution": 1, "GroupConvolution": 1, "Gather": 0}
_DECOMPRESSION = ("Convert", "Multiply", "Subtract", "Reshape", "Transpose")


@dataclass(frozen=True)
class Weight:
    reader: Layer
    values: Constant
    scale: Constant | None
    has_zero_point: bool
    codebook: Constant | None = None
    """Set where the values are indices into it."""

    @property
    def format(self) -> WeightFormat | NumberType:
        """The type of its values, where that belongs to no format of ours."""
        if self.codebook:
            is_cb4 = (self.values.type, self.codebook.type) == (U4, F8E4M3)
            return WeightFormat.CB4 if is_cb4 else NumberType(f"{self.values.type} codebook")
        if self.scale and (self.values.type, self.scale.type) == (F4E2M1, F8E8M0):
            return WeightFormat.MXFP4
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
        if self.format != WeightFormat.INT4:
            return f"{self.format} {groups}"
        symmetry = "asymmetric" if self.has_zero_point else "symmetric"
        return f"{self.format} {symmetry} {groups}"


def parameter_name(constant: str) -> str:
    """The name that a constant had in its PyTorch module."""
    name = constant.removeprefix("self.").removesuffix(CODEBOOK_INDICES)
    return name.removesuffix("_compressed").replace("_openvino_orig_", "")


@functools.lru_cache(maxsize=16)
def weights_of(graph: Graph) -> list[Weight]:
    found = (_weight(graph, layer) for layer in graph.of_type(*_WEIGHT_PORTS))
    return [weight for weight in found if weight]


def _weight(graph: Graph, reader: Layer) -> Weight | None:
    layer = graph.source(reader, _WEIGHT_PORTS[reader.type])
    scale = None
    codebook = None
    has_zero_point = False
    for _ in range(8):  # bounded, since a damaged graph may hold a cycle
        if layer and layer.type == "Gather" and scale and not codebook:
            codebook = _constant_at(graph, layer, 0)
            layer = graph.source(layer, 1) if codebook and len(codebook.shape) == 1 else None
        if layer is None or layer.type not in _DECOMPRESSION:
            break
        has_zero_point |= layer.type == "Subtract"
        if layer.type == "Multiply":
            scale = _constant_at(graph, layer, 1) or scale
        layer = graph.source(layer, 0)
    if layer is None or layer.type != "Const":
        return None
    values = constant_of(layer)
    is_matrix = sum(size > 1 for size in values.shape) >= 2 and (values.type in FLOATS or scale is not None)
    return Weight(reader, values, scale, has_zero_point, codebook) if is_matrix else None


def _constant_at(graph: Graph, layer: Layer, port: int) -> Constant | None:
    """As it is stored, if it is converted on its way there."""
    source = graph.source(layer, port)
    if source and source.type == "Convert":
        source = graph.source(source, 0)
    return constant_of(source) if source and source.type == "Const" else None


def describe_formats(graph: Graph) -> str:
    """The formats that the weights are really in, the commonest first."""
    counts: Counter[str] = Counter()
    for weight in weights_of(graph):
        counts[str(weight)] += math.prod(weight.values.shape)
    shares = (f"{name} ({count / max(1, counts.total()):.0%})" for name, count in counts.most_common())
    formats = next(iter(counts), "no weights") if len(counts) < 2 else ", ".join(shares)
    return f"{formats}, with quantized activations" if graph.of_type("FakeQuantize") else formats


def table_rows(graph: Graph) -> int | None:
    """The rows of the largest table that the graph looks up."""
    tables = [weight.values for weight in weights_of(graph) if weight.reader.type == "Gather"]
    return max(tables, key=lambda table: table.size).shape[0] if tables else None
