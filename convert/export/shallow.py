"""Find a model's stacks of equal layers, and take most layers out of them while a submodel is traced."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from .repeating import TRACED_LAYERS, Stack

LAYER_LISTS = {
    "LlamaModel": "layers",
    "MistralModel": "layers",
    "Qwen2Model": "layers",
    "Qwen2VisionTransformerPretrainedModel": "blocks",
    "Qwen2VLTextModel": "layers",
    "Qwen2_5_VLTextModel": "layers",
    "Qwen3Model": "layers",
}
"""The classes of transformers that call each layer alike, whatever its number. Tests hold each to a whole trace."""


@dataclass(frozen=True)
class EqualLayers:
    owner: Any
    stack: Stack


def equal_layers_in(model: Any, tensor_of: Callable[[Any], str | None]) -> list[EqualLayers]:
    """`tensor_of` names the tensor that a parameter stands in for."""
    found = []
    for owner in model.modules():
        attribute = LAYER_LISTS.get(type(owner).__name__)
        if not attribute or not type(owner).__module__.startswith("transformers.models."):
            continue
        layers = getattr(owner, attribute)
        if len(layers) <= TRACED_LAYERS or len(set(getattr(owner.config, "layer_types", None) or ())) > 1:
            continue
        first = _traits(layers[0])
        if any(_traits(layer) != first for layer in layers):
            continue
        tensors = [[tensor_of(values) or "" for values in layer.parameters()] for layer in layers]
        if all(map(all, tensors)):
            found.append(EqualLayers(owner, Stack(attribute, tensors)))
    return found


def _traits(layer: Any) -> object:
    """All that a layer holds besides its number and the values of its weights."""
    import torch

    settings = [
        (name, type(module), key, value.tolist() if isinstance(value, torch.Tensor) else value)
        for name, module in layer.named_modules()
        for key, value in vars(module).items()
        if not key.startswith("_") and key != "layer_idx"
    ]
    weights = [(name, values.shape, values.dtype) for name, values in layer.named_parameters()]
    buffers = [(name, values.tolist()) for name, values in layer.named_buffers()]
    return settings, weights, buffers


@contextlib.contextmanager
def first_layers_of(stacks: Sequence[EqualLayers]) -> Iterator[None]:
    with contextlib.ExitStack() as restoring:

        def change(holder: Any, key: str, value: Any) -> None:
            restoring.callback(setattr, holder, key, getattr(holder, key))
            setattr(holder, key, value)

        for layers in stacks:
            owner = layers.owner
            change(owner, layers.stack.attribute, getattr(owner, layers.stack.attribute)[:TRACED_LAYERS])
            if hasattr(owner.config, "num_hidden_layers"):  # the exporter makes a cache input for each
                change(owner.config, "num_hidden_layers", TRACED_LAYERS)
            if getattr(owner.config, "layer_types", None):
                change(owner.config, "layer_types", owner.config.layer_types[:TRACED_LAYERS])
        yield
