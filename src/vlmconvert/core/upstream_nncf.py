"""The one place that uses NNCF's private names. Every import is inside a function, since only workers may load it."""

import contextlib
import importlib
import math
import threading
from collections.abc import Callable, Container, Iterator
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

PiecesOf = Callable[[int, tuple[int, ...], tuple[int, ...]], Iterator[Any] | None]
_NNCF_LOCK = threading.RLock()


@contextlib.contextmanager
def _alone() -> Iterator[None]:
    """NNCF shares its inference requests between callers, and its circular imports fail when two threads start them."""
    with _NNCF_LOCK:
        yield


@_alone()
def load() -> None:
    """Do now what would hold up the first call."""
    importlib.import_module("nncf")


@_alone()
def compress_tensor(values: Any, axes: tuple[int, ...], mode: str) -> tuple[Any, Any, Any]:
    """NNCF's own quantization of one f32 array: values, scales and zero points. Only integers may come unpacked."""
    import nncf
    import openvino
    from nncf.quantization.algorithms.weight_compression.config import WeightCompressionConfig
    from nncf.quantization.algorithms.weight_compression.constants import CB4_QUANTILES
    from nncf.quantization.algorithms.weight_compression.openvino_backend import DTYPE_MAP
    from nncf.quantization.algorithms.weight_compression.weight_lowering import compress_weight
    from nncf.tensor import Tensor

    codebook = Tensor(CB4_QUANTILES) if mode == "cb4" else None
    config = WeightCompressionConfig(nncf.CompressWeightsMode(mode), -1, codebook)
    # Given a small NumPy array and not a graph's tensor, NNCF makes every zero of mxfp4 negative.
    weight = Tensor(values).as_openvino_tensor() if mode == "mxfp4" else Tensor(values)
    result = compress_weight(weight, axes, config)
    quantized = result.tensor.data
    if isinstance(quantized, openvino.Tensor):
        quantized = quantized.data
    elif not config.is_integer:
        quantized = openvino.opset13.constant(quantized, DTYPE_MAP[config.compression_dtype]).data
    zero_point = None if result.zero_point is None else result.zero_point.as_numpy_tensor().data.astype("uint8")
    return quantized.copy(), result.scale.as_numpy_tensor().data.copy(), zero_point


@contextlib.contextmanager
def formatting(addresses: Container[int], zeros: Any, pieces_of: PiecesOf) -> Iterator[None]:
    """Let `nncf.compress_weights` format a graph whose weights are absent. Other threads wait for NNCF meanwhile."""
    with (
        _alone(),
        _compression_without_arithmetic(addresses, zeros),
        _ranking_through(pieces_of),
        _matching_types_first(),
    ):
        yield


@contextlib.contextmanager
def _matching_types_first() -> Iterator[None]:
    """NNCF's search for patterns compares each node's edges and then its type, though the type rules most out."""
    from nncf.common.graph import graph_matching

    class Matcher(graph_matching.ism.MultiDiGraphMatcher):  # type: ignore[misc]
        def syntactic_feasibility(self, node: Any, wanted: Any) -> bool:
            return bool(self.semantic_feasibility(node, wanted) and super().syntactic_feasibility(node, wanted))

    with patch.object(graph_matching, "ism", SimpleNamespace(MultiDiGraphMatcher=Matcher)):
        yield


@contextlib.contextmanager
def _compression_without_arithmetic(addresses: Container[int], zeros: Any) -> Iterator[None]:
    """Let `nncf.compress_weights` edit the graph, and give it `zeros` for the weights at the addresses named."""
    import openvino
    from nncf.quantization.algorithms.weight_compression import openvino_backend as backend
    from nncf.quantization.algorithms.weight_compression.parameters import CompressedWeight
    from nncf.quantization.algorithms.weight_compression.weight_lowering import reshape_weight_for_grouped_quantization
    from nncf.tensor import Tensor

    def blank(shape: tuple[int, ...], element_type: Any) -> Any:
        size = -(-math.prod(shape) * element_type.bitwidth // 8)
        return Tensor(openvino.Tensor(zeros[:size], openvino.Shape(shape), element_type))

    def only_shapes(weight: Any, axes: Any, config: Any, precomputed: Any = None) -> Any:
        if weight.data.data.ctypes.data not in addresses:
            return original(weight, axes, config, precomputed)
        if config.group_size != -1:
            weight, axes = reshape_weight_for_grouped_quantization(weight, axes, config.group_size)
        shape = tuple(weight.shape)
        element_type = backend.DTYPE_MAP[config.compression_dtype]
        reduced = {axis % len(shape) for axis in ((axes,) if isinstance(axes, int) else axes)}
        per_group = tuple(1 if axis in reduced else size for axis, size in enumerate(shape))
        zero_point = blank(per_group, element_type) if config.is_asym_mode else None
        scale = blank(per_group, openvino.Type.f8e8m0 if config.mode.startswith("mx") else openvino.Type.f16)
        return CompressedWeight(blank(shape, element_type), scale, zero_point, codebook=config.codebook_values)

    def lookup_without_copy(codebook: Any, indexes: Any, dtype: Any, name: str) -> Any:
        if not isinstance(indexes.data, openvino.Tensor):
            return lookup(codebook, indexes, dtype, name)
        gather = lookup(codebook, Tensor(zeros[:2]), dtype, name)
        widening = gather.input_value(1).get_node()
        own_name = widening.input_value(0).get_node().get_friendly_name()
        shared = openvino.opset13.constant(indexes.data, shared_memory=True, name=own_name)
        widening.input(0).replace_source_output(shared.output(0))
        widening.validate_and_infer_types()
        gather.validate_and_infer_types()
        return gather

    original, lookup = backend.compress_weight, backend.create_ov_codebook_subgraph
    with patch.multiple(backend, compress_weight=only_shapes, create_ov_codebook_subgraph=lookup_without_copy):
        yield


@contextlib.contextmanager
def _ranking_through(pieces_of: PiecesOf) -> Iterator[None]:
    """Let NNCF rank each weight by `pieces_of(address, shape, axes)`: its real values in f32, or None if it holds them.

    The rank is by the worst row, so no piece may cut through the axes that a row runs along.
    """
    from nncf.quantization.algorithms.weight_compression import mixed_precision
    from nncf.tensor import Tensor

    def error(weight: Any, axes: tuple[int, ...], config: Any, reduction: str) -> Any:
        assert reduction == "max_mean", "NNCF has changed how it ranks weights"
        pieces = pieces_of(weight.data.data.ctypes.data, tuple(weight.shape), axes)
        return max(original(piece, axes, config, reduction) for piece in (map(Tensor, pieces) if pieces else [weight]))

    original = mixed_precision.get_integer_quantization_error
    with patch.object(mixed_precision, "get_integer_quantization_error", error):
        yield
