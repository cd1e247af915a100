from collections.abc import Callable

import numpy as np
from PIL.Image import Image, Resampling

from vlmconvert.families import Settings, Size, qwen2_vl
from vlmconvert.runtime.encoders import Array, CallGraph, Encoded, normalized

ONE_SIZE = True


def encode(
    run: CallGraph,
    settings: Settings,
    image: Image,
    windows: Callable[[Settings, Size], dict[str, Array]] | None = None,
) -> Encoded:
    patch, merge = qwen2_vl.patch_and_merge(settings)
    grid = qwen2_vl.grid(settings, Size(*image.size))
    pixels = normalized(image.resize([cells * merge * patch for cells in grid], Resampling.BICUBIC), settings)

    # The patches that merge into one row stand together, and a still image counts as each frame of a clip.
    blocks = pixels.reshape(3, grid.height, merge, patch, grid.width, merge, patch).transpose(1, 4, 2, 5, 0, 3, 6)
    frames = np.repeat(blocks[:, :, :, :, :, None], settings.preprocessor.count("temporal_patch_size", 2), axis=5)
    count = grid.width * grid.height * merge**2
    inputs = {
        "hidden_states": run("vision_embeddings", {"hidden_states": frames.reshape(count, -1)}),
        "attention_mask": np.zeros((1, count, count), np.float32),
        "rotary_pos_emb": _rotary_angles(settings, grid, merge),
    }
    return Encoded(run("merger", inputs | (windows(settings, grid) if windows else {})), grid)


def _rotary_angles(settings: Settings, grid: Size, merge: int) -> Array:
    config = settings.config
    width = config.count(config.first_key("vision_config.embed_dim", "vision_config.hidden_size"))
    per_axis = width // config.count("vision_config.num_heads", 16) // 4
    frequencies = 10000.0 ** -(np.arange(per_axis, dtype=np.float32) / per_axis)
    places = np.indices((grid.height * merge, grid.width * merge)).reshape(2, grid.height, merge, grid.width, merge)
    angles = places.transpose(1, 3, 2, 4, 0)[..., None] * frequencies
    return np.asarray(angles, np.float32).reshape(-1, 2 * per_axis)
