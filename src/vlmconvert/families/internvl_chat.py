"""InternVL. The grid of up to twelve tiles nearest in aspect, plus an overview. Runtimes fix the twelve."""

from collections.abc import Iterator

from vlmconvert.families._decoder import Decoder
from vlmconvert.families._facts import Family, Window
from vlmconvert.families._imaging import Claim, ImageLayout, Imaging, Measure, rows
from vlmconvert.families._settings import Settings
from vlmconvert.families._size import Size
from vlmconvert.families._submodels import PLAIN
from vlmconvert.families._tiling import nearest_grid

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
    tiles = best.width * best.height + (best != (1, 1))
    count = tiles * settings.rows_per_tile(_patches(settings) // 4)
    pixels = Size(best.width * edge, best.height * edge)
    return ImageLayout(f"<img>{rows(count, settings)}</img>", (tiles, 3, edge, edge), pixels=pixels)


def claims(settings: Settings) -> Iterator[Claim]:
    if settings.genai:
        yield Claim(Measure.TILE_PATCHES, _patches(settings), settings.preprocessor, "size")
    else:
        yield Claim(Measure.TILE_PATCHES, _patches(settings), settings.config, "vision_config.image_size")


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
        genai_suffix="\n",
    ),
    decoder=Decoder(r"^mlp1\.[23]\."),
    computed_tensors=r"embeddings\.(class|position)_embedding$",
    optimum_needs_template=False,
    evidence="stand-in",
)
