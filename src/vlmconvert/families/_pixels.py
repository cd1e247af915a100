"""What several families' encoders do with pixels."""

import numpy as np
from PIL.Image import Image

from vlmconvert.families._encoder import Array
from vlmconvert.families._settings import Settings
from vlmconvert.families._size import Size


def normalized(
    image: Image | Array, settings: Settings, mean: str = "image_mean", deviation: str = "image_std"
) -> Array:
    """Return the scaled pixels with their channels first."""
    pixels = np.asarray(image, np.float32) / 255
    values = settings.preprocessor
    pixels -= np.asarray(values.get(mean) or 0, np.float32)
    pixels /= np.asarray(values.get(deviation) or 1, np.float32)
    return np.ascontiguousarray(pixels.transpose(2, 0, 1))


def tiles(image: Image, tile: Size) -> list[Image]:
    """Cut an image into tiles, line by line."""
    corners = ((x, y) for y in range(0, image.height, tile.height) for x in range(0, image.width, tile.width))
    return [image.crop((x, y, x + tile.width, y + tile.height)) for x, y in corners]


def bucketed_positions(patches: Size, buckets: int, shrink: float = 1) -> Array:
    """Positions in a learned square table, for a patch grid of any size."""
    bounds = np.arange(1, buckets, dtype=np.float32) / buckets
    across, down = (
        np.searchsorted(bounds, np.arange(count, dtype=np.float32) / count * np.float32(shrink), side="right")
        for count in patches
    )
    return np.asarray(down[:, None] * buckets + across, np.int64).reshape(1, -1)
