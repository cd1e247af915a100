"""What a tensor's name tells, whichever release of transformers or trainer wrote it."""

import re
from collections.abc import Iterable

from vlmconvert.families import Family, Role

from .tensors import Tensor

OUTPUT_LAYER_NAMES = re.compile(r"(^|\.)(lm_head|output)\.weight$")


def is_output_layer(tensor: Tensor) -> bool:
    return bool(OUTPUT_LAYER_NAMES.search(tensor.name))


def token_table(tensors: Iterable[Tensor], family: Family) -> Tensor | None:
    return next((tensor for tensor in tensors if family.owner_of(tensor.name).role == Role.TEXT_EMBEDDINGS), None)


def output_layer(tensors: Iterable[Tensor], family: Family) -> Tensor | None:
    heads = filter(is_output_layer, tensors)
    return next((tensor for tensor in heads if family.owner_of(tensor.name).role == Role.LANGUAGE), None)


def output_layer_name(table: Tensor) -> str:
    """What a checkpoint that has this token table would call its output layer."""
    prefix = "" if table.name.startswith("model.") else table.name.partition("model.embed_tokens")[0]
    return f"{prefix}lm_head.weight"
