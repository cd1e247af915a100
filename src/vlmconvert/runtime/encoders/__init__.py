"""From a picture to embedding rows through a family's vision graphs, with NumPy and Pillow alone.

One module per `model_type`, each with `encode(run, settings, image)` and `ONE_SIZE`. Every call of a graph takes
one tile or slice, so a graph's shapes depend on the image's size at most, and for `ONE_SIZE = False` not even on
that. A build learns the static shapes by watching `encode`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from vlmconvert.families import Settings, Size

Array = NDArray[Any]
CallGraph = Callable[[str, dict[str, Array]], Array]
"""Calls a submodel by its name, with inputs by theirs. An empty name is the first input."""


@dataclass(frozen=True)
class Encoded:
    rows: Array
    grid: Size | None = None
    """Where the language model takes positions in two dimensions: the rows across and down."""


def normalized(
    image: Image | Array, settings: Settings, mean: str = "image_mean", deviation: str = "image_std"
) -> Array:
    """Channels first."""
    pixels = np.asarray(image, np.float32) / 255
    values = settings.preprocessor
    pixels = (pixels - np.asarray(values.get(mean) or 0, np.float32)) / np.asarray(
        values.get(deviation) or 1, np.float32
    )
    return np.ascontiguousarray(pixels.transpose(2, 0, 1))


def tiles(image: Image, tile: Size) -> list[Image]:
    """Line by line."""
    corners = ((x, y) for y in range(0, image.height, tile.height) for x in range(0, image.width, tile.width))
    return [image.crop((x, y, x + tile.width, y + tile.height)) for x, y in corners]


def bucketed_positions(patches: Size, buckets: int, *, shrink: float = 1.0) -> Array:
    """Positions in a learned square table, for a patch grid of any size."""
    bounds = np.arange(1, buckets, dtype=np.float32) / buckets
    across, down = (
        np.searchsorted(bounds, np.arange(count, dtype=np.float32) / count * np.float32(shrink), side="right")
        for count in patches
    )
    return np.asarray(down[:, None] * buckets + across, np.int64).reshape(1, -1)
