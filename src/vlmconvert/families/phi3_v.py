"""Phi-3-vision and Phi-3.5-vision. The image is scaled to fill up to `num_crops` tiles, even when it is small."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import PIL.Image
from PIL.Image import Image, Resampling

from vlmconvert.families._decoder import ATTENTION, MLP, Decoder
from vlmconvert.families._encoder import Array, CallGraph, Encoded, Encoder
from vlmconvert.families._facts import Family, Port, Role, Submodel, Window
from vlmconvert.families._imaging import NORMALIZATION, GenAIDefault, ImageLayout, Imaging, rows, single
from vlmconvert.families._pixels import normalized, tiles
from vlmconvert.families._settings import Settings
from vlmconvert.families._size import Size
from vlmconvert.families._submodels import FLOAT, PIXELS, TEXT_EMBEDDINGS, language, vision
from vlmconvert.kinds import Correction

TILE = 336
_TILE = Size(TILE, TILE)
_ROWS_ALONG_TILE = 12


def _crops(settings: Settings) -> int:
    return settings.preprocessor.count("num_crops", 4, most=256)


def scaled_and_grid(settings: Settings, size: Size) -> tuple[Size, Size]:
    """The image's size after scaling, and the tiles across and down that it is padded to."""
    real = single if settings.genai else float
    aspect = real(max(size) / min(size))
    crops = _crops(settings)
    long = max(tiles for tiles in range(1, crops + 1) if tiles * math.ceil(real(tiles / aspect)) <= crops)
    sides = (long * TILE, max(1, int(real(long * TILE / aspect))))
    scaled = Size(*sides) if size.width >= size.height else Size(*reversed(sides))
    return scaled, Size(*(math.ceil(side / TILE) for side in scaled))


def _sideways(grid: Size) -> Size:
    """GenAI mixes up width and height as it lays the tiles' features out, which changes the number of line ends."""
    return Size(grid.height, grid.width)


def layout(settings: Settings, size: Size, index: int) -> ImageLayout:
    scaled, grid = scaled_and_grid(settings, size)
    across, down = _sideways(grid) if settings.genai and not settings.has_genai_layout else grid

    def with_line_ends(across: int, down: int) -> int:
        return _ROWS_ALONG_TILE * down * (_ROWS_ALONG_TILE * across + 1)

    count = with_line_ends(across, down) + 1 + with_line_ends(1, 1)  # the tiles, a separator, the overview
    return ImageLayout(rows(count, settings), (max(across * down + 1, _crops(settings)), 3, TILE, TILE), pixels=scaled)


def caps(settings: Settings, rows_allowed: int) -> Iterator[dict[str, Any]]:
    return ({"num_crops": crops} for crops in range(_crops(settings), 0, -1))


def tile_cap(settings: Settings, most: int) -> dict[str, Any]:
    return {"num_crops": min(most, _crops(settings))}


def encode(run: CallGraph, settings: Settings, image: Image) -> Encoded:
    scaled, grid = scaled_and_grid(settings, Size(*image.size))
    canvas = PIL.Image.new("RGB", (grid.width * _TILE.width, grid.height * _TILE.height), "white")
    corner = ((canvas.width - scaled.width) // 2, (canvas.height - scaled.height) // 2)
    canvas.paste(image.resize(scaled, Resampling.BILINEAR), corner)
    overview = _cubic(canvas.height) @ normalized(canvas, settings) @ _cubic(canvas.width).T
    line_end, separator = (
        np.asarray(settings.config.get(key), np.float32).reshape(1, -1) for key in ("sub_GN", "glb_GN")
    )

    def lines(parts: list[Array], grid: Size) -> Array:
        """Merge patches two by two, lay the tiles out, and end each line with the learned marker."""
        patches = np.concatenate([run(Role.VISION, {"": part[None]}) for part in parts])
        blocks = patches.reshape(grid.height, grid.width, 12, 2, 12, 2, -1).transpose(0, 2, 1, 4, 3, 5, 6)
        merged = blocks.reshape(grid.height * 12, grid.width * 12, -1)
        return np.concatenate([row for line in merged for row in (line, line_end)])

    as_fed = _sideways(grid) if settings.genai or settings.has_genai_layout else grid
    detail = lines([normalized(tile, settings) for tile in tiles(canvas, _TILE)], as_fed)
    features = np.concatenate([detail, separator, lines([overview], Size(1, 1))])
    return Encoded(run("vision_projection", {"": features[None]})[0])


def _cubic(length: int) -> Array:
    """Weights for torch's bicubic scaling to one tile, which unlike Pillow's does not smooth first."""
    centres = (np.arange(TILE) + 0.5) * length / TILE - 0.5
    weights = np.zeros((TILE, length), np.float32)
    for tap in (np.floor(centres) + offset for offset in range(-1, 3)):
        x = np.abs(centres - tap)
        share = np.where(x <= 1, (1.25 * x - 2.25) * x**2 + 1, -0.75 * (((x - 5) * x + 8) * x - 4))
        weights[np.arange(TILE), tap.clip(0, length - 1).astype(int)] += share
    return weights


FAMILY = Family(
    "phi3_v",
    "Phi-3-vision, Phi-3.5-vision",
    (
        language(),
        TEXT_EMBEDDINGS,
        vision(replace(PIXELS, name=""), tensors=r"vision_embed_tokens\.(?!img_projection\.)"),
        Submodel("vision_projection", r"img_projection\.", (Port("", FLOAT, 3),), 3, puts_out_whole_image=True),
    ),
    transformers=Window("4.51.0", "4.53.3", pin="4.53.3"),
    remote_code=True,
    genai_since="2025.1",
    corrections=(Correction.TILE_ORDER,),
    always_adds_start=True,
    imaging=Imaging(
        placeholder="<|image_{number}|>",
        row_token=None,
        markers={},
        layout=layout,
        caps=caps,
        encoder=Encoder(encode, shapes_follow_image=True),
        tile_cap=tile_cap,
        is_tiled=True,
        genai_replaces_input=True,
        genai_suffix="\n",
        genai_defaults=(*NORMALIZATION, GenAIDefault("num_crops", 4)),
    ),
    image_rows_from="vision_projection",
    decoder=Decoder(
        r"img_projection\.2\.",
        stream_rows=r"\.wte\.weight$",
        model_types=("phi3",),
        attention=replace(ATTENTION, readers=("self_attn.qkv_proj",)),
        mlp=replace(MLP, readers=("mlp.gate_up_proj",)),
    ),
    learned_values=(("sub_GN", 4096), ("glb_GN", 4096)),
    unused_tensors=r"img_processor\..*(post_layernorm|encoder\.layers\.\d+)\.",
    needed_tensors=("glb_GN", "sub_GN", "img_projection.0.bias", "img_projection.2.bias", "patch_embedding.weight"),
    second_names={"vision_embed_tokens.wte.weight": "embed_tokens.weight"},
    optimum_needs_template=False,
    evidence="stand-in",
)
