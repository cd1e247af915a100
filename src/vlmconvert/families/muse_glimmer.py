"""Muse Glimmer. An image keeps near its own size, on the grid that is nearest in aspect."""

import math
from collections.abc import Iterator
from typing import Any

from vlmconvert.families._facts import Family, Port, Window
from vlmconvert.families._imaging import ImageLayout, Imaging, rows, single
from vlmconvert.families._settings import Settings
from vlmconvert.families._size import Size
from vlmconvert.families._submodels import FLOAT, INTEGER, TEXT_EMBEDDINGS, language, vision
from vlmconvert.kinds import Correction

_VISION = vision(Port("pixel_values", FLOAT, None), Port("image_grid_thw", INTEGER, 2), output_rank=None)


def _grid(size: Size, side: int, budget: int, *, genai: bool) -> Size:
    real = single if genai else float
    across = real(size.width / side)
    down = real(size.height / side)
    if real(across * down) > budget:
        aspect = real(across / down)
        down = real(math.sqrt(real(budget / aspect)))
        across = real(down * aspect)
    rounded = (Size(wide(across), high(down)) for high in (math.floor, math.ceil) for wide in (math.floor, math.ceil))
    fitting = [grid for grid in rounded if 0 < grid.width * grid.height <= budget]
    if not fitting:
        return Size(max(1, round(across)), max(1, round(down)))
    return min(fitting, key=lambda grid: abs(real(real(grid.height / grid.width) - real(size.height / size.width))))


def layout(settings: Settings, size: Size, index: int) -> ImageLayout:
    values = settings.preprocessor
    merged = values.count("merge_size", 2)
    side = values.count("patch_size", 14) * merged
    grid = _grid(size, side, values.count("max_image_tokens", 4096), genai=settings.genai)
    count = grid.width * grid.height
    text = f"<|image_start|>{rows(count, settings)}<|image_end|>"
    per_patch = 3 * values.count("temporal_patch_size", 2) * values.count("patch_size", 14) ** 2
    return ImageLayout(text, (count * merged**2, per_patch), pixels=Size(grid.width * side, grid.height * side))


def caps(settings: Settings, allowed: int) -> Iterator[dict[str, Any]]:
    yield {"max_image_tokens": allowed}


FAMILY = Family(
    "muse_glimmer",
    "Muse Glimmer",
    (language(), TEXT_EMBEDDINGS, _VISION),
    transformers=Window("5.15.0", pin="5.15.0"),
    genai_since="2026.4",
    imaging=Imaging(
        placeholder="<|patch|>",
        row_token="<|patch|>",
        markers={"<|image_start|>": (), "<|patch|>": ("image_token_id",), "<|image_end|>": ()},
        layout=layout,
        caps=caps,
        keeps_size=True,
    ),
    corrections=(Correction.TABLE_ORDER,),
    has_regular_layers=False,
    evidence="random weights",
)
