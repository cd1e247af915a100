"""Put the rounded weights into a language graph that NNCF has laid out, in place of its plain ones."""

import functools
import math
from collections.abc import Callable
from pathlib import Path

from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.wording import listed
from vlmconvert.families import Array
from vlmconvert.kinds import I4

from ..compress.writer import write_replacing
from ..skeleton.model import Skeleton
from ..source.tensor_names import tensor_behind
from ..source.tensors import Tensor
from .finished import SCALES, VALUES, FinishedWeights


def install(finished: FinishedWeights, tensors: tuple[Tensor, ...], plain: Path, output: Path) -> None:
    slots = Skeleton(plain, {}).slots()
    places = {slot.name: place for place, slot in enumerate(slots)}
    layers = finished.layers_by_tensor()
    candidates = tuple(tensor for tensor in tensors if tensor.name in layers)
    replaced: dict[int, Callable[[], Array]] = {}
    strays = []
    for slot in (slot for slot in slots if slot.type == I4):
        tensor = tensor_behind(slot.name, math.prod(slot.shape), candidates)
        if tensor is None or tensor.name not in layers:
            strays.append(slot.name)
            continue
        index = layers.pop(tensor.name)
        replaced[places[slot.name]] = functools.partial(finished.array, index, tensor.name + VALUES)
        replaced[places[f"{slot.name}/scale"]] = functools.partial(finished.array, index, tensor.name + SCALES)
    if strays or layers:
        message = f"The graph's int4 weights and the fitted ones differ in {listed([*strays, *layers], most=3)}."
        raise VlmconvertError(message, "Set submodels.language.layerwise to false.")
    write_replacing(plain, replaced, output)
