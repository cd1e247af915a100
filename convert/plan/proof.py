"""Whether a build compares its uncompressed graphs with the source, and on how many of the language model's layers."""

import copy
import re
from typing import Any

from vlmconvert.families import Role, Values
from vlmconvert.modeldir.files import CONFIG

from ..source.model import Source

_MOST_WEIGHTS_IN_LAYERS = 1e9
"""A larger model is cut to its first layers."""
_FEWEST_LAYERS = 2
_ENCODER_LAYERS = 4
_DEPTHS = ("num_hidden_layers", "depth")
_IN_A_LAYER = re.compile(r"\blayers\.\d+\.")


def needs_proof(source: Source) -> bool:
    """The tests hold a few families to transformers with their real weights."""
    return source.carried is not None and source.family.evidence != "real weights"


def proved_layers(source: Source) -> tuple[int, int]:
    """Those that are compared, and all. They hold each kind of layer, and those that get an image's features."""
    assert source.carried
    config = Values(CONFIG, source.config)
    layers = config.count(source.family.text_key(config, "num_hidden_layers"), 1)
    if _weights_in_layers(source) <= _MOST_WEIGHTS_IN_LAYERS:
        return layers, layers
    kinds = list(map(str, config.items(source.family.text_key(config, "layer_types"))))
    first_of_each = (kinds.index(kind) + 1 for kind in kinds)
    return min(layers, max(_FEWEST_LAYERS, source.carried.feature_levels + 1, *first_of_each)), layers


def with_first_layers(config: dict[str, Any], layers: int, all_layers: int) -> dict[str, Any]:
    """The encoder is cut too, unless the config names some of its layers."""
    config = copy.deepcopy(config)
    text = config.get("text_config") or config
    text |= {key: value[:layers] for key, value in text.items() if isinstance(value, list) and len(value) == all_layers}
    text["num_hidden_layers"] = layers
    vision = config.get("vision_config") or {}
    names_layers = any(isinstance(value, list) and re.search("index|layer", key) for key, value in vision.items())
    if not names_layers and config.get("vision_feature_layer", -1) in (-1, -2):
        vision |= {key: min(vision[key], _ENCODER_LAYERS) for key in _DEPTHS if key in vision}
    return config


def proved_weights(source: Source) -> int:
    layers, all_layers = proved_layers(source)
    left_out = _weights_in_layers(source) * (all_layers - layers) // all_layers
    return sum(tensor.count for tensor in source.tensors) - left_out


def _weights_in_layers(source: Source) -> int:
    in_language = (tensor for tensor in source.tensors if source.owner_of(tensor).role == Role.LANGUAGE)
    return sum(tensor.count for tensor in in_language if _IN_A_LAYER.search(tensor.name))
