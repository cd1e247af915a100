import numpy as np
from PIL.Image import Image

from vlmconvert.families import Settings, Size
from vlmconvert.families.qwen2_vl import patch_and_merge
from vlmconvert.runtime.encoders import Array, CallGraph, Encoded, qwen2_vl

ONE_SIZE = True


def encode(run: CallGraph, settings: Settings, image: Image) -> Encoded:
    return qwen2_vl.encode(run, settings, image, _windows)


def _windows(settings: Settings, grid: Size) -> dict[str, Array]:
    """The order that puts each window's rows together, and the mask that keeps attention within a window."""
    patch, merge = patch_and_merge(settings)
    edge = settings.config.count("vision_config.window_size", 112) // (patch * merge)
    down, across = np.indices((grid.height, grid.width)) // edge
    window_of_row = (down * grid.width + across).ravel()
    order = np.argsort(window_of_row, kind="stable")
    window_of_patch = np.repeat(window_of_row[order], merge**2)
    mask = np.where(window_of_patch[:, None] == window_of_patch, np.float32(0), np.float32(-np.inf))
    return {"window_attention_mask": mask[None], "window_index": order.astype(np.int64)}
