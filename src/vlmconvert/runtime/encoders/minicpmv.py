import math

import numpy as np
from PIL.Image import Image, Resampling

from vlmconvert.families import Settings, Size, minicpmv
from vlmconvert.runtime.encoders import Array, CallGraph, Encoded, bucketed_positions, normalized, tiles

ONE_SIZE = True


def encode(run: CallGraph, settings: Settings, image: Image) -> Encoded:
    values = settings.preprocessor
    patch, scale = values.count("patch_size", 14), values.count("scale_resolution", 448)

    def multiple(length: int, of: int) -> int:
        return max(of, int(length / of + 0.5) * of)

    def at_scale(width: int, height: int) -> Size:
        scaled_height = int(scale / math.sqrt(width / height))
        return Size(multiple(int(scaled_height * width / height), patch), multiple(scaled_height, patch))

    slices = [image.resize(at_scale(*image.size), Resampling.BICUBIC)]
    if grid := minicpmv.grid(settings, Size(*image.size)):
        one = at_scale(*(multiple(side, count) // count for side, count in zip(image.size, grid, strict=True)))
        slices += tiles(image.resize((one.width * grid.width, one.height * grid.height), Resampling.BICUBIC), one)
    length = max(part.width * part.height for part in slices) // patch**2
    return Encoded(np.concatenate([_encode_slice(run, settings, part, patch, length) for part in slices]))


def _encode_slice(run: CallGraph, settings: Settings, part: Image, patch: int, length: int) -> Array:
    """The patches go in as one strip, padded to the longest slice's."""
    patches = Size(part.width // patch, part.height // patch)
    count = patches.width * patches.height
    pixels = normalized(part, settings, "norm_mean", "norm_std").reshape(3, patches.height, patch, -1)
    strip = pixels.transpose(0, 2, 1, 3).reshape(1, 3, patch, -1)
    is_real = (np.arange(length) < count).astype(np.float32)
    positions = bucketed_positions(patches, settings.preprocessor.count("image_size", 980) // patch)
    encoder_inputs = {
        "pixel_values": np.pad(strip, [(0, 0), (0, 0), (0, 0), (0, (length - count) * patch)]),
        "patch_attention_mask": is_real[None, None],
        "position_ids": np.pad(positions, [(0, 0), (0, length - count)]),
    }
    resampler_inputs = {
        "image_feature": run("vision_embeddings", encoder_inputs),
        "pos_embed": np.pad(_waves(patches, settings.config.count("hidden_size", 3584)), [(0, length - count), (0, 0)])[
            :, None
        ],
        "key_padding_mask": 1 - is_real[None],
    }
    rows: Array = run("resampler", resampler_inputs)[0]
    return rows


def _waves(patches: Size, width: int) -> Array:
    frequencies = 10000.0 ** -(np.arange(width // 4, dtype=np.float32) / (width // 4))
    down, across = (places.reshape(-1, 1) * frequencies for places in np.indices((patches.height, patches.width)))
    return np.concatenate([np.sin(across), np.cos(across), np.sin(down), np.cos(down)], axis=1, dtype=np.float32)
