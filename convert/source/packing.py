"""GPTQ, AWQ and AutoRound checkpoints, whose linear layers are stored as 4-bit integers, eight to a word."""

import re
from dataclasses import asdict, dataclass, replace
from typing import Any

from vlmconvert.core.errors import UsageError
from vlmconvert.core.wording import shortened
from vlmconvert.kinds import CHANNEL_WISE, F16, FLOATS, I32

from .formats import NAME_THE_ORIGINAL
from .quantizers import AWQ, QUANTIZERS, Scheme, stated_scheme
from .tensors import Tensor

PER_WORD = 8
_PARTS = ("qweight", "qzeros", "scales", "g_idx")


@dataclass(frozen=True)
class PackedLayer:
    integers: Tensor
    zero_points: Tensor
    scales: Tensor
    """Of the shape (groups, outputs)."""
    group_numbers: Tensor | None
    """GPTQ's group for each input."""


@dataclass(frozen=True)
class Packing(Scheme):
    layers: dict[str, PackedLayer]
    """By the name of the weight that each stands for."""


def unpacked(
    name: str, config: dict[str, Any], tensors: tuple[Tensor, ...]
) -> tuple[Packing | None, tuple[Tensor, ...]]:
    """The tensors as the model has them. A packed layer is given as one weight in fp16, which no file holds."""
    settings = config.get("quantization_config")
    modules = [tensor.name.removesuffix(".qweight") for tensor in tensors if tensor.name.endswith(".qweight")]
    if not modules or not isinstance(settings, dict) or settings.get("quant_method") not in QUANTIZERS:
        return None, tensors
    stored = {tensor.name: tensor for tensor in tensors}
    try:
        packing = Packing(**asdict(stated_scheme(settings)), layers={})
        for module in modules:
            weight, layer = _layer(module, {part: stored.pop(f"{module}.{part}", None) for part in _PARTS}, packing)
            stored[weight.name] = weight
            packing.layers[weight.name] = layer
    except ValueError as cause:
        message = f"{name} is already quantized, with {settings['quant_method']}, and cannot be read: {cause}."
        raise UsageError(message, NAME_THE_ORIGINAL) from None
    return packing, tuple(stored.values())


def _layer(module: str, parts: dict[str, Tensor | None], packing: Packing) -> tuple[Tensor, PackedLayer]:
    """Raises ValueError."""
    integers, zero_points, scales, group_numbers = parts.values()
    named = shortened(module, 120)
    if not re.fullmatch(r"[\w.]+", module):
        raise ValueError(f"{named} is not the name of a layer")
    if ".experts." in module:
        raise ValueError(f"its experts are quantized, such as {named}")
    if integers is None or zero_points is None or scales is None:
        raise ValueError(f"{named} lacks its qzeros or its scales")
    if any(part.offset is None for part in parts.values() if part):
        raise ValueError("its .bin does not hold each tensor's bytes in order")
    if len(integers.shape) != 2 or (integers.dtype, zero_points.dtype) != (I32, I32) or scales.dtype not in FLOATS:
        raise ValueError(f"{named} is not a matrix that is packed in 32-bit words")
    lines, columns = integers.shape
    inputs, outputs = (lines, columns * PER_WORD) if packing.layout == AWQ else (lines * PER_WORD, columns)
    groups, rest = (1, 0) if packing.group_size == CHANNEL_WISE else divmod(inputs, packing.group_size)
    fits = not rest and scales.shape == (groups, outputs) and zero_points.shape == (groups, outputs / PER_WORD)
    if not fits or (group_numbers and (group_numbers.shape, group_numbers.dtype) != ((inputs,), I32)):
        raise ValueError(f"the shapes of {named} do not fit the bits and the group_size in config.json")
    weight = replace(integers, name=f"{module}.weight", shape=(outputs, inputs), dtype=F16)
    return weight, PackedLayer(integers, zero_points, scales, group_numbers)
