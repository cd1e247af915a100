"""The settings that `weights: auto` tries for a submodel, smallest first."""

from dataclasses import replace

from vlmconvert.kinds import WeightFormat

from .compression import BY_ACTIVATIONS, Compression
from .layerwise import Layerwise

RECOVERY = ("awq", "gptq")
"""On SmolVLM, scale estimation on top of these adds more time than accuracy."""


def ladder(
    int8: Compression, group_sizes: tuple[int, ...], methods: tuple[str, ...], layerwise: Layerwise, *, may_mix: bool
) -> tuple[Compression, ...]:
    """Each group size is tried plain first, which costs seconds where calibrating costs minutes."""
    rungs = []
    for size in group_sizes:
        plain = replace(int8, weights=WeightFormat.INT4, group_size=size)
        rungs.append(plain)
        if layerwise.fits:
            rungs.append(replace(plain, symmetric=True, layerwise=True, rotate=layerwise.rotates))
        elif methods:
            rungs.append(replace(plain, methods=methods))
    if rungs and methods and may_mix:
        rungs.append(replace(plain, methods=methods, ratio=0.5, sensitivity=BY_ACTIVATIONS))
    return (*rungs, int8, Compression(WeightFormat.FP16))
