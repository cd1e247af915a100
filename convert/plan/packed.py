"""A GPTQ or AWQ source keeps its 4-bit values, so nothing in a recipe may round them to other ones."""

from dataclasses import replace
from typing import Any

from vlmconvert.core.wording import counted
from vlmconvert.families import Submodel
from vlmconvert.kinds import AUTO, FOUR_BITS, WeightFormat

from ..recipe.model import SubmodelSettings
from ..source.packing import Packing
from ..source.tensors import Tensor
from . import layers
from .compression import METHODS
from .verdicts import Verdicts

_FIX = "Leave it out, or name the full-precision checkpoint that the source was made from."
_ROUNDS_AGAIN = (*METHODS, "layerwise", "rotate", "activations", "sensitivity", "onnx")


def keeping_settings(
    stated: SubmodelSettings, tensors: list[Tensor], packing: Packing, key: str, verdicts: Verdicts, *, on_npu: bool
) -> SubmodelSettings:
    """The stated settings, with the source's format in place of the defaults."""
    is_packed = any(tensor.name in packing.layers for tensor in tensors)
    weights = stated.weights or WeightFormat.INT4
    is_kept = is_packed and weights in (*FOUR_BITS, AUTO)
    own: dict[str, Any] = {
        "weights": WeightFormat.INT4,
        "symmetric": packing.symmetric,
        "group_size": packing.group_size,
    }
    own = {**own, "ratio": 1} if is_kept else {}

    refused = stated.switched_on(_ROUNDS_AGAIN)
    refused += [setting for setting, value in stated.among(own).items() if value != own[setting]]
    refused += ["weights"] if weights == AUTO and not is_kept else []
    for setting in refused:
        verdicts.refuse(
            f"{key}.{setting}", f"The source is already quantized ({packing}), and is not rounded again.", _FIX
        )
    if is_kept and on_npu and not packing.symmetric:
        message = f"The NPU takes symmetric weights, and the source is already quantized ({packing})."
        verdicts.refuse("target.device", message, "Name a symmetric or a full-precision checkpoint.")
        own["symmetric"] = True  # so that no other refusal says to set it
    return replace(stated.without(refused), **own)


def left_in_floats(submodel: Submodel, tensors: list[Tensor], packing: Packing, verdicts: Verdicts) -> frozenset[str]:
    """Of a submodel in 4 bits, the linear layers that the quantizer spared among its own."""
    kept = sum(tensor.name in packing.layers for tensor in tensors)
    if not kept:
        return frozenset()
    verdicts.note(f"{submodel.name} keeps the source's values in {counted(kept, 'layer')} ({packing}).")
    linear = (tensor.name for tensor in tensors if layers.takes_four_bits(tensor, submodel))
    return frozenset(name for name in linear if name not in packing.layers and not layers.is_expert(name))
