"""A checkpoint's tensors, sorted by their roles in the language model."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from vlmconvert.core.wording import shortened
from vlmconvert.families import Decoder, Family, Role

from .tensor_names import output_layer, token_table
from .tensors import Tensor

_IN_LAYER = re.compile(r"(?:^|\.)layers\.(\d+)\.(.+)")
_COMPUTED = "rotary_emb.inv_freq"


class UnknownDecoder(Exception):
    """The message completes "because ..."."""


@dataclass(frozen=True)
class DecoderTensors:
    facts: Decoder
    layers: tuple[dict[str, Tensor], ...]
    """Each by the names within a layer."""
    final_norm: Tensor
    table: Tensor
    head: Tensor
    """The table, where the two are tied."""


def decoder_tensors(tensors: Iterable[Tensor], family: Family) -> DecoderTensors:
    """Raises UnknownDecoder unless every tensor of the language model has a role, and every role a tensor."""
    facts = family.decoder
    if facts is None:
        raise UnknownDecoder(f"the layers of {family.title} are not known to vlmconvert")
    tensors = [tensor for tensor in tensors if not tensor.name.endswith(_COMPUTED)]
    table = token_table(tensors, family)
    head = output_layer(tensors, family) or table
    norms = [name for part in facts.sublayers for name in (part.norm, part.norm_after) if name]
    needed = {f"{name}.weight" for name in (*norms, *facts.linear_layers)}
    optional = {f"{facts.query_norm}.weight", f"{facts.key_norm}.weight"} | {
        f"{name}.bias" for name in facts.linear_layers
    }
    layers: dict[int, dict[str, Tensor]] = {}
    final_norm = None
    for tensor in tensors:
        if family.owner_of(tensor.name).role != Role.LANGUAGE or tensor is head:
            continue
        match = _IN_LAYER.search(tensor.name)
        if match and match[2] in needed | optional:
            layers.setdefault(int(match[1]), {})[match[2]] = tensor
        elif not match and f".{tensor.name}".endswith(".norm.weight"):
            final_norm = tensor
        else:
            raise UnknownDecoder(f"the role of {shortened(tensor.name, 120)} is not known")
    ordered = tuple(layers.get(index, {}) for index in range(len(layers)))
    if not (table and head and final_norm and ordered and all(needed <= layer.keys() for layer in ordered)):
        raise UnknownDecoder("its language model lacks some of the usual layers")
    return DecoderTensors(facts, ordered, final_norm, table, head)


def language_config(config: dict[str, Any], family: Family) -> dict[str, Any]:
    """The language model's own settings, with its model_type in transformers. Raises UnknownDecoder."""
    assert family.decoder
    known = family.decoder.model_types
    section = next((config[key] for key in family.text_sections if isinstance(config.get(key), dict)), config)
    stated = section.get("model_type")
    model_type = known[0] if stated in (None, config.get("model_type")) else stated
    if model_type not in known:
        raise UnknownDecoder(f"its language model, {shortened(model_type)}, is not one that vlmconvert knows")
    activation = section.get("hidden_activation") or section.get("hidden_act")
    if activation not in (None, "silu", "gelu_pytorch_tanh"):
        raise UnknownDecoder(f"its activation, {shortened(activation)}, is not one that vlmconvert knows")
    if section.get("partial_rotary_factor") not in (None, 1):
        raise UnknownDecoder("its rotary positions cover only a part of each head")
    return {**section, "model_type": model_type}
