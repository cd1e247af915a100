"""LLaVA-NeXT. An overview tile, then the grid of tiles that suits the image, less its padding."""

from collections.abc import Callable, Iterator
from typing import Any

from vlmconvert.families import llava
from vlmconvert.families._decoder import Decoder
from vlmconvert.families._facts import Family
from vlmconvert.families._imaging import GenAIDefault, ImageLayout, Imaging, single
from vlmconvert.families._settings import Settings, UnusableValue
from vlmconvert.families._size import Size
from vlmconvert.families._submodels import PLAIN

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


def layout(settings: Settings, size: Size, index: int) -> ImageLayout:
    llava.require_room_to_crop(settings)
    real: Callable[[float], float] = single if settings.genai else float
    # GenAI reads each pair as width and height, transformers as height and width.
    canvases = [Size(*pair) if settings.genai else Size(*reversed(pair)) for pair in _pinpoints(settings)]
    canvas = _best_canvas(size, canvases, real)
    edge = llava.crop(settings).height
    across = max(1, canvas.width // edge)
    down = max(1, canvas.height // edge)
    patches = max(1, edge // llava.patch_edge(settings))
    columns = across * patches
    lines = down * patches

    def without_padding(padded: int, side: int, scale: float) -> int:
        used = int(single(side * single(scale))) if settings.genai else int(round(side * scale, 7))
        return padded - (padded - used) // 2 * 2

    if real(size.width / size.height) > real(columns / lines):
        lines = without_padding(lines, size.height, columns / size.width)
    else:
        columns = without_padding(columns, size.width, lines / size.height)
    if settings.genai and not lines * columns:
        raise ValueError("it is so narrow that it covers no patch")
    count = settings.rows_per_tile(llava.stated_rows(settings)) + lines * (columns + 1)
    scale = min(canvas.width / size.width, canvas.height / size.height)
    pixels = Size(round(size.width * scale), round(size.height * scale))
    return ImageLayout(llava.expansion(count, settings), (1 + across * down, 3, edge, edge), pixels=pixels)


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
    tile_cap=tile_cap,
    settings_in_config=(_GRIDS,),
    genai_defaults=_GENAI_DEFAULTS,
)

FAMILY = Family(
    "llava_next",
    "LLaVA-NeXT",
    PLAIN,
    genai_since="2024.5",
    imaging=IMAGING,
    learned_values=(("image_newline", None),),
    decoder=Decoder(llava.PROJECTION, stream_rows="image_newline$"),
    unused_tensors=llava.UNUSED,
    optimum_needs_template=False,
    needed_tensors=("linear_1.weight", "image_newline"),
    evidence="random weights",
)
