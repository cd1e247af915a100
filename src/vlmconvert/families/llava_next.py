"""LLaVA-NeXT. An overview tile, then the grid of tiles that suits the image, less its padding."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import PIL.Image
from PIL.Image import Image, Resampling

from vlmconvert.families import llava
from vlmconvert.families._decoder import Decoder
from vlmconvert.families._encoder import CallGraph, Encoded, Encoder
from vlmconvert.families._facts import Family, Role
from vlmconvert.families._imaging import GenAIDefault, ImageLayout, Imaging, single
from vlmconvert.families._pixels import normalized, tiles
from vlmconvert.families._settings import Settings, UnusableValue
from vlmconvert.families._size import Size
from vlmconvert.families._submodels import PLAIN
from vlmconvert.kinds import Correction

_GRIDS = "image_grid_pinpoints"
_DEFAULT_GRIDS = [[336, 672], [672, 336], [672, 672], [1008, 336], [336, 1008]]
_GENAI_DEFAULTS = (*llava.GENAI_DEFAULTS, GenAIDefault(_GRIDS, "grids of 336-pixel tiles"))


def _pinpoints(settings: Settings) -> list[list[int]]:
    pairs = settings.preprocessor.items(_GRIDS) or _DEFAULT_GRIDS
    for pair in pairs:
        if not (isinstance(pair, list) and len(pair) == 2 and all(type(n) is int and 0 < n < 1 << 16 for n in pair)):
            raise UnusableValue(settings.preprocessor.file, _GRIDS, pair, "pairs of sizes in pixels")
    return pairs


def _best_canvas(size: Size, canvases: list[Size], real: Callable[[float], float]) -> Size:
    def merit(canvas: Size) -> tuple[int, int]:
        scale = min(real(canvas.width / size.width), real(canvas.height / size.height))
        kept = min(int(real(size.width * scale)) * int(real(size.height * scale)), size.width * size.height)
        return kept, kept - canvas.width * canvas.height

    return max(canvases, key=merit)


def _canvas(settings: Settings, size: Size) -> Size:
    """GenAI reads each pair as width and height, and transformers as height and width."""
    is_width_first = settings.genai or settings.has_genai_layout
    canvases = [Size(*pair) if is_width_first else Size(*reversed(pair)) for pair in _pinpoints(settings)]
    return _best_canvas(size, canvases, single if settings.genai else float)


def _tile_grid(settings: Settings, size: Size) -> Size:
    return Size(*(max(1, side // llava.crop(settings).height) for side in _canvas(settings, size)))


def _patches_along_tile(settings: Settings) -> int:
    return max(1, llava.crop(settings).height // llava.patch_edge(settings))


def _used_patches(settings: Settings, size: Size) -> Size:
    """The columns and lines of the tiles' patches that are not padding."""
    real: Callable[[float], float] = single if settings.genai else float
    columns, lines = (count * _patches_along_tile(settings) for count in _tile_grid(settings, size))

    def without_padding(padded: int, side: int, scale: float) -> int:
        used = int(single(side * single(scale))) if settings.genai else int(round(side * scale, 7))
        return padded - (padded - used) // 2 * 2

    if real(size.width / size.height) > real(columns / lines):
        return Size(columns, without_padding(lines, size.height, columns / size.width))
    return Size(without_padding(columns, size.width, lines / size.height), lines)


def layout(settings: Settings, size: Size, index: int) -> ImageLayout:
    llava.require_room_to_crop(settings)
    columns, lines = _used_patches(settings, size)
    if settings.genai and not lines * columns:
        raise ValueError("it is so narrow that it covers no patch")
    count = settings.rows_per_tile(llava.stated_rows(settings)) + lines * (columns + 1)
    canvas = _canvas(settings, size)
    scale = min(canvas.width / size.width, canvas.height / size.height)
    pixels = Size(round(size.width * scale), round(size.height * scale))
    edge = llava.crop(settings).height
    fed = (1 + math.prod(_tile_grid(settings, size)), 3, edge, edge)
    return ImageLayout(llava.expansion(count, settings), fed, pixels=pixels)


def encode(run: CallGraph, settings: Settings, image: Image, projector: str = "") -> Encoded:
    """`projector` is the submodel that follows the encoder, if the two are apart."""
    size = Size(*image.size)
    canvas = PIL.Image.new("RGB", _canvas(settings, size))
    scale = min(canvas.width / size.width, canvas.height / size.height)
    scaled = Size(*(min(math.ceil(side * scale), room) for side, room in zip(size, canvas.size, strict=True)))
    corner = ((canvas.width - scaled.width) // 2, (canvas.height - scaled.height) // 2)
    canvas.paste(image.resize(scaled, Resampling.BICUBIC), corner)
    tile = llava.crop(settings)
    parts = [image.resize(tile, Resampling.BICUBIC), *tiles(canvas, tile)]
    features = run(Role.VISION, {"pixel_values": np.stack([normalized(part, settings) for part in parts])})
    overview, *details = run(projector, {"": features}) if projector else features

    grid = _tile_grid(settings, size)
    along = _patches_along_tile(settings)
    blocks = np.reshape(details, (grid.height, grid.width, along, along, -1)).swapaxes(1, 2)
    patches = blocks.reshape(grid.height * along, grid.width * along, -1)
    used = _used_patches(settings, size)
    top = (patches.shape[0] - used.height) // 2
    left = (patches.shape[1] - used.width) // 2
    line_end = np.asarray(settings.config.get("image_newline"), np.float32).reshape(1, -1)
    lines = patches[top : top + used.height, left : left + used.width]
    return Encoded(np.concatenate([overview, *(row for line in lines for row in (line, line_end))]))


def optimum_fault(settings: Settings) -> str | None:
    is_oblong = any(height != width for height, width in _pinpoints(settings))
    return "optimum-intel swaps the rows and columns of an oblong grid of tiles" if is_oblong else None


def turned_grids(settings: Settings) -> dict[str, Any]:
    return {_GRIDS: [pair[::-1] for pair in _pinpoints(settings)]}


def caps(settings: Settings, rows_allowed: int) -> Iterator[dict[str, Any]]:
    pairs = _pinpoints(settings)
    edge = llava.crop(settings).height
    for area in sorted({width * height for width, height in pairs}, reverse=True):
        yield {_GRIDS: [pair for pair in pairs if pair[0] * pair[1] < area] or [[edge, edge]]}


def tile_cap(settings: Settings, most: int) -> dict[str, Any]:
    edge = llava.crop(settings).height
    return {_GRIDS: [pair for pair in _pinpoints(settings) if pair[0] * pair[1] <= most * edge**2] or [[edge, edge]]}


IMAGING = Imaging(
    "<image>",
    "<image>",
    llava.MARKERS,
    layout,
    llava.claims,
    caps,
    Encoder(encode, can_be_static=False),
    tile_cap,
    turned_grids=turned_grids,
    settings_in_config=(_GRIDS,),
    genai_defaults=_GENAI_DEFAULTS,
    is_tiled=True,
)

FAMILY = Family(
    "llava_next",
    "LLaVA-NeXT",
    PLAIN,
    genai_since="2024.5",
    corrections=(Correction.GRID_ORDER,),
    optimum_fault=optimum_fault,
    imaging=IMAGING,
    learned_values=(("image_newline", None),),
    decoder=Decoder(llava.PROJECTION, stream_rows="image_newline$"),
    unused_tensors=llava.UNUSED,
    optimum_needs_template=False,
    needed_tensors=("linear_1.weight", "image_newline"),
    evidence="random weights",
)
