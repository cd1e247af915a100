"""Qwen2.5-VL: Qwen2-VL with windowed attention in the merger."""

import math
from dataclasses import replace

import numpy as np
from PIL.Image import Image

from vlmconvert.families import qwen2_vl
from vlmconvert.families._encoder import Array, CallGraph, Encoded
from vlmconvert.families._facts import Port
from vlmconvert.families._imaging import ImageLayout
from vlmconvert.families._settings import Settings
from vlmconvert.families._size import Size
from vlmconvert.families._submodels import INTEGER

_MERGER = qwen2_vl.merger(*qwen2_vl.mask_ports(qwen2_vl.WINDOW_MASK), Port("window_index", INTEGER, 1))


def layout(settings: Settings, size: Size, index: int) -> ImageLayout:
    # Runtimes divide by the number of rows along a window.
    settings.config.count("vision_config.window_size", 112, least=math.prod(qwen2_vl.patch_and_merge(settings)))
    return qwen2_vl.layout(settings, size, index)


def encode(run: CallGraph, settings: Settings, image: Image) -> Encoded:
    cells = qwen2_vl.grid(settings, Size(*image.size))
    return Encoded(run("merger", qwen2_vl.merger_inputs(run, settings, image) | _windows(settings, cells)), cells)


def _windows(settings: Settings, grid: Size) -> dict[str, Array]:
    """The order that puts each window's rows together, and the mask that keeps attention within a window."""
    patch, merge = qwen2_vl.patch_and_merge(settings)
    edge = settings.config.count("vision_config.window_size", 112) // (patch * merge)
    down, across = np.indices((grid.height, grid.width)) // edge
    window_of_row = (down * grid.width + across).ravel()
    order = np.argsort(window_of_row, kind="stable")
    window_of_patch = np.repeat(window_of_row[order], merge**2)
    mask = np.where(window_of_patch[:, None] == window_of_patch, np.float32(0), np.float32(-np.inf))
    return {qwen2_vl.WINDOW_MASK: mask[None], "window_index": order.astype(np.int64)}


FAMILY = replace(
    qwen2_vl.FAMILY,
    model_type="qwen2_5_vl",
    title="Qwen2.5-VL",
    submodels=(*qwen2_vl.FAMILY.submodels[:3], _MERGER),
    imaging=replace(qwen2_vl.IMAGING, layout=layout, encoder=replace(qwen2_vl.ENCODER, encode=encode)),
    genai_since="2025.2",
)
