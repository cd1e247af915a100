"""config.json as the tensors have it. Trainers leave flags and sizes in it that no longer hold."""

import copy
from typing import Any

from vlmconvert.core.errors import UsageError
from vlmconvert.families import Family

from .completeness import SAVE_WHOLE
from .formats import QUANTIZATION_KEYS, stated_quantization
from .tensor_names import output_layer, token_table
from .tensors import Tensor

TIED = "tie_word_embeddings"
Json = dict[str, Any]


def _levels(config: Json, family: Family) -> list[Json]:
    """The top of the config, then the language model's own section if it has one."""
    return [config, *(config[key] for key in family.text_sections if isinstance(config.get(key), dict))]


def _says_tied(config: Json, family: Family) -> bool:
    """transformers 4 goes by the inner flag and 5 by the outer, so either may be the one that held in training."""
    levels = _levels(config, family)
    return any(level.get(TIED) for level in levels) or (family.tied_by_default and TIED not in levels[-1])


def untied(config: Json, family: Family) -> Json:
    config = copy.deepcopy(config)
    for level in _levels(config, family):
        level[TIED] = False
    return config


def corrected(name: str, config: Json, tensors: tuple[Tensor, ...], family: Family) -> tuple[Json, list[str]]:
    """The config, and a note on each correction."""
    method = stated_quantization(config)
    config = without_quantization(config)
    notes = [f"No weight is quantized, so quantization_config ({method}) in config.json is left out."] if method else []
    notes += [*_tie(name, config, tensors, family), *_resize(name, config, tensors, family)]
    return config, notes


def without_quantization(config: Json) -> Json:
    config = copy.deepcopy(config)
    for section in (config, *(value for value in config.values() if isinstance(value, dict))):
        for key in QUANTIZATION_KEYS:
            section.pop(key, None)
    return config


def _tie(name: str, config: Json, tensors: tuple[Tensor, ...], family: Family) -> list[str]:
    has_head = output_layer(tensors, family) is not None
    is_said = _says_tied(config, family)
    if not has_head and not is_said:
        if not family.is_proven:  # its class may tie by default, or have another name for the layer
            return []
        raise UsageError(
            f"{name} lacks the output layer, lm_head.weight, and config.json does not tie it to the embeddings.",
            f"If the model was trained with the two tied, set {TIED} to true. Otherwise: {SAVE_WHOLE}",
        )
    for level in _levels(config, family):
        level[TIED] = not has_head
    return ["The weights have an output layer of their own, so the model is not tied."] if has_head and is_said else []


def _resize(name: str, config: Json, tensors: tuple[Tensor, ...], family: Family) -> list[str]:
    table = token_table(tensors, family)
    if table is None or not table.shape:
        return []
    rows = table.shape[0]
    head = output_layer(tensors, family) or table
    if head.shape[:1] != (rows,):
        if not family.is_proven:
            return []
        message = f"The embeddings of {name} have {rows:,} rows, and its output layer has the shape {head.shape}."
        raise UsageError(message, "Resize both with resize_token_embeddings, and save the model again.")
    levels = _levels(config, family)
    stated = levels[-1].get("vocab_size", config.get("vocab_size", rows))
    for level in levels:
        if "vocab_size" in level or level is levels[-1]:
            level["vocab_size"] = rows
    return [f"The vocabulary has {rows:,} tokens, as the embeddings do, and not {stated}."] if stated != rows else []
