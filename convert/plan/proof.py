"""Whether a build compares its uncompressed graphs with the source, and on how many of the language model's layers."""

import re

from vlmconvert.families import Role, Values
from vlmconvert.modeldir.files import CONFIG

from ..source.model import Source

_MOST_WEIGHTS_IN_LAYERS = 1e9
_FEWEST_LAYERS = 4
"""Enough for the layers that get an image's features."""
_IN_A_LAYER = re.compile(r"\blayers\.\d+\.")


def needs_proof(source: Source) -> bool:
    """The tests hold a few families to transformers with their real weights."""
    return source.carried is not None and source.family.evidence != "real weights"


def proved_layers(source: Source) -> tuple[int, int]:
    """Those that are compared, and all. The first layers of a large model hold each kind of layer that it has."""
    config = Values(CONFIG, source.config)
    layers = config.count(source.family.text_key(config, "num_hidden_layers"), 1)
    kinds = list(map(str, config.items(source.family.text_key(config, "layer_types"))))
    fitting = int(layers * _MOST_WEIGHTS_IN_LAYERS / max(1, _weights_in_layers(source)))
    return min(layers, max(fitting, _FEWEST_LAYERS, *(kinds.index(kind) + 1 for kind in kinds))), layers


def proved_weights(source: Source) -> int:
    layers, all_layers = proved_layers(source)
    left_out = _weights_in_layers(source) * (all_layers - layers) // all_layers
    return sum(tensor.count for tensor in source.tensors) - left_out


def _weights_in_layers(source: Source) -> int:
    in_language = (tensor for tensor in source.tensors if source.owner_of(tensor).role == Role.LANGUAGE)
    return sum(tensor.count for tensor in in_language if _IN_A_LAYER.search(tensor.name))
