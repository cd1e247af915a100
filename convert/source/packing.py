"""GPTQ and AWQ checkpoints, whose linear layers are stored as 4-bit integers, eight to a word."""

import re
from dataclasses import dataclass, replace
from typing import Any

from vlmconvert.core.errors import UsageError
from vlmconvert.core.wording import shortened
from vlmconvert.kinds import CHANNEL_WISE, F16, FLOATS, I32

from .formats import NAME_THE_ORIGINAL
from .tensors import Tensor

GPTQ = "gptq"
AWQ = "awq"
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
class Packing:
    method: str
    group_size: int
    symmetric: bool
    zero_point_offset: int
    """GPTQ's first format stores each zero point less one."""
    layers: dict[str, PackedLayer]
    """By the name of the weight that each stands for."""

    def __str__(self) -> str:
        groups = "channel-wise" if self.group_size == CHANNEL_WISE else f"group {self.group_size}"
        return f"{self.method.upper()}, int4 {'symmetric' if self.symmetric else 'asymmetric'} {groups}"


def unpacked(
    name: str, config: dict[str, Any], tensors: tuple[Tensor, ...]
) -> tuple[Packing | None, tuple[Tensor, ...]]:
    """The tensors as the model has them. A packed layer is given as one weight in fp16, which no file holds."""
    settings = config.get("quantization_config")
    modules = [tensor.name.removesuffix(".qweight") for tensor in tensors if tensor.name.endswith(".qweight")]
    if not modules or not isinstance(settings, dict) or settings.get("quant_method") not in (GPTQ, AWQ):
        return None, tensors
    stored = {tensor.name: tensor for tensor in tensors}
    try:
        packing = _stated(settings)
        for module in modules:
            weight, layer = _layer(module, {part: stored.pop(f"{module}.{part}", None) for part in _PARTS}, packing)
            stored[weight.name] = weight
            packing.layers[weight.name] = layer
    except ValueError as cause:
        message = f"{name} is already quantized, with {settings['quant_method']}, and cannot be read: {cause}."
        raise UsageError(message, NAME_THE_ORIGINAL) from None
    return packing, tuple(stored.values())


def _stated(settings: dict[str, Any]) -> Packing:
    """The defaults are transformers'. Raises ValueError."""
    method = settings["quant_method"]
    group_size = settings.get("group_size", 128)
    if method == AWQ:
        layout = str(settings.get("version") or settings.get("format") or "gemm").lower()
    else:
        layout = str(settings.get("checkpoint_format") or settings.get("format") or GPTQ).lower()
    if settings.get("bits", 4) != 4:
        raise ValueError(f"it has {shortened(settings['bits'])} bits, and not 4")
    if layout not in (("gemm",) if method == AWQ else (GPTQ, "gptq_v2")):
        raise ValueError(f"it is laid out for the {shortened(layout)} kernel")
    if settings.get("desc_act") and not settings.get("static_groups") and group_size != CHANNEL_WISE:
        raise ValueError("with desc_act, the inputs of a group are not neighbours, as OpenVINO needs them")
    if type(group_size) is not int or not (group_size > 0 or group_size == CHANNEL_WISE):
        raise ValueError(f"its group_size is {shortened(group_size)}")
    # AWQ has no symmetric form, but some quantizers write theirs with every zero point in the middle.
    symmetric = bool(settings.get("sym", method == GPTQ))
    return Packing(method, group_size, symmetric, int(layout == GPTQ), {})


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
    inputs, outputs = (lines, columns * PER_WORD) if packing.method == AWQ else (lines * PER_WORD, columns)
    groups, rest = (1, 0) if packing.group_size == CHANNEL_WISE else divmod(inputs, packing.group_size)
    fits = not rest and scales.shape == (groups, outputs) and zero_points.shape == (groups, outputs / PER_WORD)
    if not fits or (group_numbers and (group_numbers.shape, group_numbers.dtype) != ((inputs,), I32)):
        raise ValueError(f"the shapes of {named} do not fit the bits and the group_size in config.json")
    weight = replace(integers, name=f"{module}.weight", shape=(outputs, inputs), dtype=F16)
    return weight, PackedLayer(integers, zero_points, scales, group_numbers)
