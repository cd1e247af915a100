"""LLaVA. Every image becomes one centre crop."""

from collections.abc import Iterator

from PIL.Image import Image, Resampling

from vlmconvert.families._decoder import Decoder
from vlmconvert.families._encoder import CallGraph, Encoded, Encoder
from vlmconvert.families._facts import Family, Role
from vlmconvert.families._imaging import NORMALIZATION, Claim, GenAIDefault, ImageLayout, Imaging, Measure, rows
from vlmconvert.families._pixels import normalized
from vlmconvert.families._settings import Settings
from vlmconvert.families._size import Size
from vlmconvert.families._submodels import PLAIN

UNUSED = r"vision_tower\..*(post_layernorm|head|encoder\.layers\.\d+)\."
"""The features are taken from before the encoder's end."""
PROJECTION = r"multi_modal_projector\.linear_2\."
MARKERS: dict[str, tuple[str, ...]] = {"<image>": ("image_token_index", "image_token_id")}
GENAI_DEFAULTS = (*NORMALIZATION, GenAIDefault("size.shortest_edge", 336))


def crop(settings: Settings) -> Size:
    values = settings.preprocessor
    # GenAI ignores a bare number here.
    bare = 336 if settings.genai or isinstance(values.get("crop_size"), dict) else values.count("crop_size", 336)
    return Size(values.count("crop_size.width", bare), values.count("crop_size.height", bare))


def require_room_to_crop(settings: Settings) -> None:
    # A transformers processor pads instead. A crop that GenAI does not read is a fault of its own.
    if settings.genai and isinstance(settings.preprocessor.get("crop_size"), dict):
        settings.preprocessor.count("size.shortest_edge", 1 << 16, least=min(*crop(settings), 1 << 16))


def patch_edge(settings: Settings) -> int:
    return settings.config.count("vision_config.patch_size", 14)


def stated_rows(settings: Settings) -> int:
    """The rows per tile that the processor writes placeholders for."""
    values = settings.processor
    tile = crop(settings)
    patch = patch_edge(settings) if settings.genai else values.count("patch_size", patch_edge(settings))
    count = (tile.width // patch) * (tile.height // patch)
    if settings.genai:
        return count
    drops_first = int(values.get("vision_feature_select_strategy") == "default")
    return count + values.count("num_additional_image_tokens", 0, least=0) - drops_first


def expansion(count: int, settings: Settings) -> str:
    return rows(count, settings) + ("\n" if settings.genai else "")


def layout(settings: Settings, size: Size, index: int) -> ImageLayout:
    tile = crop(settings)
    require_room_to_crop(settings)
    count = settings.rows_per_tile(stated_rows(settings))
    return ImageLayout(expansion(count, settings), (1, 3, tile.height, tile.width), pixels=tile)


def claims(settings: Settings) -> Iterator[Claim]:
    tile = crop(settings)
    patch = patch_edge(settings)
    yield Claim(Measure.PATCH_EDGE, patch, settings.config, "vision_config.patch_size")
    yield Claim(
        Measure.TILE_PATCHES, (tile.width // patch) * (tile.height // patch), settings.preprocessor, "crop_size"
    )
    if not settings.genai:
        key = "num_additional_image_tokens"
        fix = f"Set {key} to {settings.processor.count(key, 0, least=0) + 1}, for the encoder's class token."
        yield Claim(Measure.TILE_ROWS, stated_rows(settings), settings.processor, key, if_one_short=fix)


def encode(run: CallGraph, settings: Settings, image: Image) -> Encoded:
    area = crop(settings)
    short = settings.preprocessor.count("size.shortest_edge", 336)
    width, height = (max(short, short * side // min(image.size)) for side in image.size)
    left = (width - area.width) // 2
    top = (height - area.height) // 2
    tile = image.resize((width, height), Resampling.BICUBIC).crop((left, top, left + area.width, top + area.height))
    return Encoded(run(Role.VISION, {"pixel_values": normalized(tile, settings)[None]})[0])


FAMILY = Family(
    "llava",
    "LLaVA",
    PLAIN,
    genai_since="2024.5",
    imaging=Imaging(
        "<image>",
        "<image>",
        MARKERS,
        layout,
        claims,
        encoder=Encoder(encode),
        one_tile=True,
        genai_defaults=GENAI_DEFAULTS,
    ),
    decoder=Decoder(PROJECTION),
    unused_tensors=UNUSED,
    optimum_needs_template=False,
    needed_tensors=("linear_1.weight",),
    evidence="random weights",
)
