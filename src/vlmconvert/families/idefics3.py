"""Idefics3, which the first SmolVLM models are. The image is scaled to a set size and cut into tiles."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from PIL.Image import Image, Resampling

from vlmconvert.families import llava
from vlmconvert.families._decoder import Decoder
from vlmconvert.families._encoder import Array, CallGraph, Encoded, Encoder
from vlmconvert.families._facts import Family, Port, Role, Window
from vlmconvert.families._imaging import Claim, ImageLayout, Imaging, Measure, rows
from vlmconvert.families._pixels import bucketed_positions, normalized, tiles
from vlmconvert.families._relabel import Relabel
from vlmconvert.families._settings import Settings, UnusableValue
from vlmconvert.families._size import Size
from vlmconvert.families._submodels import (
    INTEGER,
    MASK,
    PIXELS,
    PLAIN,
    SIGLIP_TENSORS,
    TEXT_EMBEDDINGS,
    language,
    vision,
)

TILE_INPUTS = (PIXELS, Port("patch_attention_mask", MASK, 3), Port("patch_position_ids", INTEGER, 2))
_AROUND = "<fake_token_around_image>"
_OVERVIEW = "<global-img>"
_MARKERS: dict[str, tuple[str, ...]] = {"<image>": ("image_token_id",), _AROUND: ()}
_OTHER_MARKS = (_OVERVIEW, *(f"<row_{line}_col_{column}>" for line in range(1, 7) for column in range(1, 7)))
_LONGEST_EDGE = 4096  # the processor never goes past this
_MOST_PATCHES_ALONG = 1024
_SHRINK = 1 - 1e-6  # transformers 4.55 to 4.57 scales the coordinates so, which moves most patches back by one


def tile_edge(settings: Settings) -> int:
    return settings.preprocessor.count("max_image_size.longest_edge", 364)


def _stated_rows(settings: Settings) -> int:
    return settings.processor.count("image_seq_len", 169, most=1 << 12)


def _with_long_side(size: Size, long: int, short: Callable[[int], int]) -> Size:
    """This repeats the processor's own float arithmetic, on which the count of tiles can turn."""
    aspect = size.width / size.height
    if size.width >= size.height:
        return Size(long, max(1, short(int(long / aspect))))
    return Size(max(1, short(int(long * aspect))), long)


def scaled(settings: Settings, size: Size) -> Size:
    if settings.preprocessor.get("do_resize") is False:
        return size
    size = _with_long_side(
        size, settings.preprocessor.count("size.longest_edge", 4 * 364), lambda side: side + side % 2
    )
    return _with_long_side(size, _LONGEST_EDGE, int) if max(size) > _LONGEST_EDGE else size


def grid(settings: Settings, size: Size) -> Size:
    """Tiles across and down."""
    values = settings.preprocessor
    tile = tile_edge(settings)
    size = scaled(settings, size)
    if values.get("do_image_splitting") is False:
        return Size(1, 1)
    long_tiles = math.ceil(max(size) / tile)
    if long_tiles > 32:
        raise UnusableValue(values.file, "max_image_size.longest_edge", tile, "at least a 32nd of the image's edge")
    return Size(*(math.ceil(side / tile) for side in _with_long_side(size, long_tiles * tile, int)))


def layout(settings: Settings, size: Size, index: int) -> ImageLayout:
    tile_rows = rows(_stated_rows(settings), settings)
    edge = tile_edge(settings)
    overview = f"{_AROUND}{_OVERVIEW}{tile_rows}{_AROUND}"
    across, down = grid(settings, size)
    pixels = Size(across * edge, down * edge)
    if across == down == 1:
        return ImageLayout(overview, (1, 3, edge, edge), pixels=pixels)
    lines = [
        "".join(f"{_AROUND}<row_{line}_col_{column}>{tile_rows}" for column in range(1, across + 1))
        for line in range(1, down + 1)
    ]
    return ImageLayout("\n".join([*lines, "", overview]), (1 + across * down, 3, edge, edge), pixels=pixels)


def claims(settings: Settings) -> Iterator[Claim]:
    patch = settings.config.count("vision_config.patch_size", 32)
    yield Claim(Measure.PATCH_EDGE, patch, settings.config, "vision_config.patch_size")
    pooled = (tile_edge(settings) // patch // settings.config.count("scale_factor", 2)) ** 2
    yield Claim(Measure.TILE_ROWS, pooled, settings.preprocessor, "max_image_size.longest_edge")
    yield Claim(Measure.TILE_ROWS, _stated_rows(settings), settings.processor, "image_seq_len")


def caps(settings: Settings, rows_allowed: int) -> Iterator[dict[str, Any]]:
    tile = tile_edge(settings)
    longest = min(settings.preprocessor.count("size.longest_edge", 4 * 364), _LONGEST_EDGE)
    for count in range(math.ceil(longest / tile), 0, -1):
        yield {"do_resize": True, "size": {"longest_edge": count * tile}}


def tile_cap(settings: Settings, most: int) -> dict[str, Any]:
    along = math.isqrt(most)
    if along == 1:
        return {"do_image_splitting": False}
    longest = min(along * tile_edge(settings), settings.preprocessor.count("size.longest_edge", 4 * 364))
    return {"do_resize": True, "size": {"longest_edge": longest}}


def _patches(settings: Settings) -> Size:
    edge = tile_edge(settings)
    along = edge // settings.config.count("vision_config.patch_size", 32)
    if along > _MOST_PATCHES_ALONG:
        raise UnusableValue(settings.preprocessor.file, "max_image_size.longest_edge", edge, "the edge of one tile")
    return Size(along, along)


def patch_positions(settings: Settings, shrink: float = 1) -> Array:
    """The same for every tile, since the processor stretches each to a full square."""
    learned = settings.config.count("vision_config.image_size", tile_edge(settings))
    buckets = learned // settings.config.count("vision_config.patch_size", 32)
    return bucketed_positions(_patches(settings), buckets, shrink)


def patch_inputs(settings: Settings) -> dict[str, Array]:
    """What optimum-intel feeds beside the pixels. A graph that has the right positions built in ignores these."""
    mask = np.ones((1, *_patches(settings)), bool)
    return {"patch_attention_mask": mask, "patch_position_ids": patch_positions(settings, _SHRINK)}


def encode(run: CallGraph, settings: Settings, image: Image) -> Encoded:
    edge = tile_edge(settings)
    cells = grid(settings, Size(*image.size))
    image = image.resize(scaled(settings, Size(*image.size)), Resampling.LANCZOS)
    image = image.resize((cells.width * edge, cells.height * edge), Resampling.LANCZOS)
    parts = (
        [image]
        if cells == (1, 1)
        else [*tiles(image, Size(edge, edge)), image.resize((edge, edge), Resampling.LANCZOS)]
    )
    constant = patch_inputs(settings)
    rows = [run(Role.VISION, {"pixel_values": normalized(part, settings)[None], **constant})[0] for part in parts]
    return Encoded(np.concatenate(rows))


def _one_tile(settings: Settings, size: Size, index: int) -> ImageLayout:
    edge = tile_edge(settings)
    count = settings.rows_per_tile(_stated_rows(settings))
    text = llava.expansion(count, settings)  # for GenAI, the template writes the frame
    framed = text if settings.genai else f"{_AROUND}{_OVERVIEW}{text}{_AROUND}"
    return ImageLayout(framed, (1, 3, edge, edge), pixels=Size(edge, edge))


def _one_tile_claims(settings: Settings) -> Iterator[Claim]:
    yield from claims(settings)
    crop = llava.crop(settings)
    merged = settings.config.count("vision_config.patch_size", 32) * settings.config.count("scale_factor", 2)
    yield Claim(Measure.TILE_ROWS, (crop.width // merged) * (crop.height // merged), settings.preprocessor, "crop_size")


def _encode_one_tile(run: CallGraph, settings: Settings, image: Image) -> Encoded:
    edge = tile_edge(settings)
    pixels = normalized(image.resize((edge, edge), Resampling.BICUBIC), settings)
    return Encoded(run(Role.VISION, {"pixel_values": pixels[None]})[0])


def with_older_form(family: Family) -> Family:
    imaging = Imaging(
        "<image>",
        "<image>",
        _MARKERS,
        _one_tile,
        _one_tile_claims,
        encoder=Encoder(_encode_one_tile),
        other_marks=_OTHER_MARKS,
        one_tile=True,
        genai_defaults=llava.GENAI_DEFAULTS,
    )
    form = replace(
        family,
        submodels=PLAIN,
        genai_since="2026.0",  # earlier releases can only crop an oblong image
        imaging=imaging,
        older_form=None,
        relabel=Relabel(_AROUND, patch_inputs),
    )
    return replace(family, older_form=form)


_TILED = Family(
    "idefics3",
    "Idefics3, SmolVLM",
    (language(), TEXT_EMBEDDINGS, vision(*TILE_INPUTS)),
    transformers=Window(highest="4.57.6"),
    imaging=Imaging(
        "<image>",
        "<image>",
        _MARKERS,
        layout,
        claims,
        caps,
        Encoder(encode),
        tile_cap,
        _OTHER_MARKS,
        is_tiled=True,
    ),
    processor_adds=("<end_of_utterance>",),
    patch_positions=patch_positions,
    generic_form="default",
    decoder=Decoder(r"modality_projection\.proj\."),
    needed_tensors=(*SIGLIP_TENSORS, "modality_projection.proj.weight"),
    evidence="real weights",
)
FAMILY = with_older_form(_TILED)
