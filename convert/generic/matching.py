"""Find the kind of cutting that gives the real processor's pixels, and hold it to them over many sizes."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from vlmconvert.families import CUTTINGS, Carried, Packing, Size, UnusableValue
from vlmconvert.families.generic.native import WithinArea

from .asking import Asker, Processed
from .feeding import model_inputs
from .obstacles import Obstacle

SIZES = tuple(
    Size(*sides)
    for sides in (
        *((617, 211), (2411, 101), (33, 37), (191, 643), (1241, 1753), (448, 448), (131, 97)),
        *((640, 480), (70, 126), (1279, 719), (1021, 1019), (301, 1507), (2801, 2099)),
    )
)
"""The first few tell most kinds apart, at little cost."""
_PATCH_AXES = ("cthw", "tchw", "thwc")
_MOST_LEVELS_OFF = 5
"""A value may be rounded the other way in each scaling."""
_MEAN_LEVELS_OFF = 0.05


def matching_cutting(asker: Asker, model_type: str) -> tuple[Carried, dict[Size, list[int]]]:
    """The facts as far as pixels tell them, and the prompt's ids for each size. Raises Obstacle."""
    candidates: list[Carried] | None = None
    prompts = {}
    for size in SIZES:
        theirs = asker.ask(size)
        if len(theirs.ids) < len(asker.written):  # so thin an image gets no token
            continue
        prompts[size] = theirs.ids
        if candidates is None:
            candidates = list(_candidates(asker, model_type, theirs))
        candidates = [candidate for candidate in candidates if _gives_the_same(candidate, theirs)]
        if not candidates:
            name = type(asker.processor.image_processor).__name__
            raise Obstacle(f"its {name} prepares an image of {size} in a way that vlmconvert has no graph for")
    assert candidates
    return candidates[0], prompts


def _candidates(asker: Asker, model_type: str, example: Processed) -> Iterator[Carried]:
    if "pixel_values" not in example.inputs:
        return
    shapes = {name: list(value.shape) for name, value in example.inputs.items()}
    packing = Packing(shapes, in_bf16=example.inputs["pixel_values"].dtype == torch.bfloat16)
    for kind in CUTTINGS:
        orders = itertools.product(_PATCH_AXES, (False, True)) if kind is WithinArea else [("", False)]
        for variant, (axes, in_lines) in itertools.product(kind.variants, orders):
            packed = replace(packing, patch_axes=axes, in_lines=in_lines)
            yield Carried(model_type, asker.settings, kind.name, variant, packing=packed)


def _gives_the_same(candidate: Carried, theirs: Processed) -> bool:
    cutting = candidate.cutting
    image = torch.from_numpy(np.array(theirs.image)).float()
    try:
        ours, _ = model_inputs(candidate, image, Size(*theirs.image.size), cutting.limits(cutting.values))
    except (UnusableValue, RuntimeError, ValueError):  # the settings or the shapes are those of another kind
        return False
    if any(name not in theirs.inputs or value.shape != theirs.inputs[name].shape for name, value in ours.items()):
        return False
    pixels = theirs.inputs["pixel_values"].float()
    levels = (ours.pop("pixel_values") - pixels).abs() * 255 / (pixels.max() - pixels.min())
    are_close = levels.max() <= _MOST_LEVELS_OFF and levels.mean() <= _MEAN_LEVELS_OFF
    return bool(are_close) and all(bool((value == theirs.inputs[name]).all()) for name, value in ours.items())
