"""InternVL. The grid of up to twelve tiles nearest in aspect, plus an overview. Runtimes fix the twelve."""

from collections.abc import Iterator

import numpy as np
from PIL.Image import Image, Resampling

from vlmconvert.families._decoder import Decoder
from vlmconvert.families._encoder import CallGraph, Encoded, Encoder
from vlmconvert.families._facts import Family, Role, Window
from vlmconvert.families._imaging import Claim, ImageLayout, Imaging, Measure, nearest_grid, rows
from vlmconvert.families._pixels import normalized, tiles
from vlmconvert.families._settings import Settings
from vlmconvert.families._size import Size
from vlmconvert.families._submodels import PLAIN

_COUNTS = range(1, 13)


def _tile_edge(settings: Settings) -> int:
    if settings.genai:
        return settings.preprocessor.count("size.shortest_edge", 336)
    return settings.config.count("vision_config.image_size", 448)


def _patches(settings: Settings) -> int:
    return (_tile_edge(settings) // settings.config.count("vision_config.patch_size", 14)) ** 2


def layout(settings: Settings, size: Size, index: int) -> ImageLayout:
    edge = _tile_edge(settings)
    best = nearest_grid(size, edge, _COUNTS, genai=settings.genai)
    parts = best.width * best.height + (best != (1, 1))
    count = parts * settings.rows_per_tile(_patches(settings) // 4)
    pixels = Size(best.width * edge, best.height * edge)
    return ImageLayout(f"<img>{rows(count, settings)}</img>", (parts, 3, edge, edge), pixels=pixels)


def claims(settings: Settings) -> Iterator[Claim]:
    if settings.genai:
        yield Claim(Measure.TILE_PATCHES, _patches(settings), settings.preprocessor, "size")
    else:
        yield Claim(Measure.TILE_PATCHES, _patches(settings), settings.config, "vision_config.image_size")


def encode(run: CallGraph, settings: Settings, image: Image) -> Encoded:
    edge = _tile_edge(settings)
    cells = nearest_grid(Size(*image.size), edge, _COUNTS, genai=settings.genai)
    parts = tiles(image.resize((cells.width * edge, cells.height * edge), Resampling.BICUBIC), Size(edge, edge))
    if len(parts) > 1:
        parts.append(image.resize((edge, edge), Resampling.BICUBIC))
    return Encoded(np.concatenate([run(Role.VISION, {"": normalized(part, settings)[None]})[0] for part in parts]))


FAMILY = Family(
    "internvl_chat",
    "InternVL",
    PLAIN,
    transformers=Window(highest="4.57.6"),
    remote_code=True,
    packages=("einops==0.8.2", "timm==1.0.32"),
    genai_since="2024.5",
    genai_on_npu=False,
    imaging=Imaging(
        placeholder="<image>",
        row_token="<IMG_CONTEXT>",
        markers={"<img>": (), "<IMG_CONTEXT>": ("img_context_token_id",), "</img>": ()},
        layout=layout,
        claims=claims,
        # Nothing limits its tiles, so only a fixed size keeps an image within the static prompt.
        encoder=Encoder(encode, shapes_follow_image=True),
        genai_suffix="\n",
        is_tiled=True,
    ),
    decoder=Decoder(r"^mlp1\.[23]\."),
    computed_tensors=r"embeddings\.(class|position)_embedding$",
    optimum_needs_template=False,
    evidence="stand-in",
)
