"""Phi-3-vision and Phi-3.5-vision. The image is scaled to fill up to `num_crops` tiles, even when it is small."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from vlmconvert.families._facts import Family, Port, Submodel, Window
from vlmconvert.families._imaging import NORMALIZATION, GenAIDefault, ImageLayout, Imaging, Size, rows, single
from vlmconvert.families._settings import Settings
from vlmconvert.families._submodels import FLOAT, PIXELS, TEXT_EMBEDDINGS, language, vision

TILE = 336
_ROWS_ALONG_TILE = 12


def _crops(settings: Settings) -> int:
    return settings.preprocessor.count("num_crops", 4, most=256)


def scaled_and_grid(settings: Settings, size: Size) -> tuple[Size, Size]:
    """The image's size after scaling, and the tiles across and down that it is padded to."""
    real = single if settings.genai else float
    aspect, crops = real(max(size) / min(size)), _crops(settings)
    long = max(tiles for tiles in range(1, crops + 1) if tiles * math.ceil(real(tiles / aspect)) <= crops)
    sides = (long * TILE, max(1, int(real(long * TILE / aspect))))
    scaled = Size(*sides) if size.width >= size.height else Size(*reversed(sides))
    return scaled, Size(*(math.ceil(side / TILE) for side in scaled))


def as_laid_out(settings: Settings, grid: Size) -> Size:
    """GenAI mixes up width and height as it lays the tiles' features out, which changes the number of line ends."""
    return Size(grid.height, grid.width) if settings.genai else grid


def layout(settings: Settings, size: Size, index: int) -> ImageLayout:
    across, down = as_laid_out(settings, scaled_and_grid(settings, size)[1])

    def with_line_ends(across: int, down: int) -> int:
        return _ROWS_ALONG_TILE * down * (_ROWS_ALONG_TILE * across + 1)

    count = with_line_ends(across, down) + 1 + with_line_ends(1, 1)  # the tiles, a separator, the overview
    return ImageLayout(rows(count, settings), (max(across * down + 1, _crops(settings)), 3, TILE, TILE))


def caps(settings: Settings, rows_allowed: int) -> Iterator[dict[str, Any]]:
    return ({"num_crops": crops} for crops in range(_crops(settings), 0, -1))


FAMILY = Family(
    "phi3_v",
    "Phi-3-vision, Phi-3.5-vision",
    (
        language(),
        TEXT_EMBEDDINGS,
        vision(replace(PIXELS, name=""), tensors=r"vision_embed_tokens\.(?!img_projection\.)"),
        Submodel("vision_projection", r"img_projection\.", (Port("", FLOAT, 3),), 3),
    ),
    transformers=Window("4.51.0", "4.53.3", pin="4.53.3"),
    remote_code=True,
    genai_since="2025.1",
    always_adds_start=True,
    imaging=Imaging(
        placeholder="<|image_{number}|>",
        row_token=None,
        markers={},
        layout=layout,
        caps=caps,
        genai_replaces_input=True,
        genai_suffix="\n",
        genai_defaults=(*NORMALIZATION, GenAIDefault("num_crops", 4)),
    ),
    image_rows_from="vision_projection",
    learned_values=(("sub_GN", 4096), ("glb_GN", 4096)),
    unused_tensors=r"img_processor\..*(post_layernorm|encoder\.layers\.\d+)\.",
    needed_tensors=("glb_GN", "sub_GN", "img_projection.0.bias", "img_projection.2.bias", "patch_embedding.weight"),
    second_names={"vision_embed_tokens.wte.weight": "embed_tokens.weight"},
    optimum_needs_template=False,
    evidence="stand-in",
)
