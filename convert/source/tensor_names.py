"""What a tensor's name tells, whichever release of transformers or trainer wrote it."""

import os
import re
from collections.abc import Iterable

from vlmconvert.families import Family, Role
from vlmconvert.ir.weights import parameter_name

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


def tensor_behind(constant: str, count: int, tensors: tuple[Tensor, ...]) -> Tensor | None:
    """Prefixes differ between a checkpoint and a traced module, so the longest shared ending of the name decides."""
    parts = parameter_name(constant).split(".")[::-1]

    def shared_ending(tensor: Tensor) -> int:
        return len(os.path.commonprefix([parts, tensor.name.split(".")[::-1]]))  # noqa: RUF071

    scores = {tensor: shared_ending(tensor) for tensor in tensors if tensor.count == count}
    best = max(scores.values(), default=0)
    winners = [tensor for tensor, score in scores.items() if score == best]
    return winners[0] if best and len(winners) == 1 else None
