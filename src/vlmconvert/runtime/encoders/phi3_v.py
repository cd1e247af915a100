import numpy as np
from PIL import Image as Images
from PIL.Image import Image, Resampling

from vlmconvert.families import Settings, Size, phi3_v
from vlmconvert.runtime.encoders import Array, CallGraph, Encoded, normalized, tiles

ONE_SIZE = True
_TILE = Size(phi3_v.TILE, phi3_v.TILE)


def encode(run: CallGraph, settings: Settings, image: Image) -> Encoded:
    scaled, grid = phi3_v.scaled_and_grid(settings, Size(*image.size))
    canvas = Images.new("RGB", (grid.width * _TILE.width, grid.height * _TILE.height), "white")
    corner = ((canvas.width - scaled.width) // 2, (canvas.height - scaled.height) // 2)
    canvas.paste(image.resize(scaled, Resampling.BILINEAR), corner)
    overview = _cubic(canvas.height) @ normalized(canvas, settings) @ _cubic(canvas.width).T
    line_end, separator = (
        np.asarray(settings.config.get(key), np.float32).reshape(1, -1) for key in ("sub_GN", "glb_GN")
    )

    def lines(parts: list[Array], grid: Size) -> Array:
        """Merge patches two by two, lay the tiles out, and end each line with the learned marker."""
        patches = np.concatenate([run("vision_embeddings", {"": part[None]}) for part in parts])
        blocks = patches.reshape(grid.height, grid.width, 12, 2, 12, 2, -1).transpose(0, 2, 1, 4, 3, 5, 6)
        merged = blocks.reshape(grid.height * 12, grid.width * 12, -1)
        return np.concatenate([row for line in merged for row in (line, line_end)])

    detail = lines([normalized(tile, settings) for tile in tiles(canvas, _TILE)], phi3_v.as_laid_out(settings, grid))
    features = np.concatenate([detail, separator, lines([overview], Size(1, 1))])
    return Encoded(run("vision_projection", {"": features[None]})[0])


def _cubic(length: int) -> Array:
    """Weights for torch's bicubic scaling to one tile, which unlike Pillow's does not smooth first."""
    centres = (np.arange(phi3_v.TILE) + 0.5) * length / phi3_v.TILE - 0.5
    weights = np.zeros((phi3_v.TILE, length), np.float32)
    for tap in (np.floor(centres) + offset for offset in range(-1, 3)):
        x = np.abs(centres - tap)
        share = np.where(x <= 1, (1.25 * x - 2.25) * x**2 + 1, -0.75 * (((x - 5) * x + 8) * x - 4))
        weights[np.arange(phi3_v.TILE), tap.clip(0, length - 1).astype(int)] += share
    return weights
