"""How a family turns an image into prompt tokens, and which of its settings the graphs must agree with."""

import enum
import math
import struct
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from vlmconvert.families._encoder import Encoder
from vlmconvert.families._settings import Settings, UnusableValue, Values
from vlmconvert.families._size import Size, grids_of

ROW = "\0"
"""Stands for one row of image embeddings in a prompt."""
MOST_ROWS = 1 << 20


@dataclass(frozen=True)
class ImageLayout:
    text: str
    """What replaces the placeholder, with a ROW for each row."""
    encoder_input: tuple[int | None, ...]
    """The shape that the vision submodel is fed; None for an axis that we do not predict."""
    usual_axis: int = 0
    """The size to assume for such an axis in an estimate."""
    text_tokens: int = 0
    """The tokens of `text` that are neither rows, markers nor line ends."""
    pixels: Size | None = None
    """The size in which the encoder sees the image, without padding."""
    separators: tuple[int, ...] = ()
    """The rows that are the embeddings of tokens between its features."""

    @property
    def rows(self) -> int:
        return self.text.count(ROW)


class Measure(enum.Enum):
    """A size that can be read off the vision graphs."""

    PATCH_EDGE = "pixels along a patch"
    PATCH_FRAMES = "frames in a patch"
    TILE_PATCHES = "patches in a tile"
    TILE_ROWS = "image tokens per tile"
    ROW_WIDTH = "values in an embedding"
    MERGED_PATCHES = "patches merged into an image token"
    POSITIONS = "learned positions"
    DEEPSTACK_LEVELS = "deepstack levels"


@dataclass(frozen=True)
class Claim:
    """What one setting implies about the graphs."""

    measure: Measure
    value: int
    source: Values
    key: str
    submodel: str = ""
    """The graph that shows the measure, if it is not the vision submodel or the one that puts out image rows."""
    output: str = ""
    """The output that shows the measure, if it is not the first."""
    if_one_short: str = ""
    """The fix, if the graphs have one more than the setting gives."""


@dataclass(frozen=True)
class GenAIDefault:
    """A preprocessor key that GenAI replaces silently when it is absent, and that no graph can confirm."""

    key: str
    default: object
    certainly_wrong: bool = False


NORMALIZATION = (GenAIDefault("image_mean", 0, True), GenAIDefault("image_std", 1, True))


@dataclass(frozen=True)
class PixelGrid:
    """Sides are multiples of `step`, and the area is from `least` to `most` pixels."""

    step: int
    least: int
    most: int

    def fitted(self, size: Size, rounded: Callable[[float], int] = round) -> Size:
        area = size.width * size.height
        cells = [rounded(side / self.step) for side in size]
        if math.prod(cells) * self.step**2 > self.most:
            cells = [max(1, math.floor(side / math.sqrt(area / self.most) / self.step)) for side in size]
        elif math.prod(cells) * self.step**2 < self.least:
            cells = [math.ceil(side * math.sqrt(self.least / area) / self.step) for side in size]
        return Size(*(count * self.step for count in cells))


def _nothing(*_: object) -> tuple[()]:
    return ()


@dataclass(frozen=True)
class Imaging:
    placeholder: str
    """What stands for an image before it is expanded. `{number}` counts from 1."""
    row_token: str | None
    """The token that each row replaces, or None where rows are spliced in between tokens."""
    markers: dict[str, tuple[str, ...]]
    """Strings that must each be one token, with the config.json keys that may give their id."""
    layout: Callable[[Settings, Size, int], ImageLayout] | None = None
    """Takes the image's index in the prompt. Raises ValueError for an image that the family refuses."""
    claims: Callable[[Settings], Iterable[Claim]] = _nothing
    caps: Callable[[Settings, int], Iterable[dict[str, Any]]] = _nothing
    """Preprocessor changes, mildest first, that may bring any image within a number of rows."""
    encoder: Encoder | None = None
    tile_cap: Callable[[Settings, int], dict[str, Any]] | None = None
    """The preprocessor's change that cuts no image into more than so many tiles, not counting an overview."""
    other_marks: tuple[str, ...] = ()
    """Further tokens that its processor writes around an image's rows. Like the markers, they are in no answer."""
    repeated_caps: tuple[str, ...] = ()
    """The keys of a cap that only repeat its other keys."""
    settings_in_config: tuple[str, ...] = ()
    """The preprocessor's keys that config.json holds too, and that the model reads there."""
    keeps_size: bool = False
    """Images are taken at near their own size, so a cap below a stated size would shrink it."""
    is_tiled: bool = False
    """The encoder takes an image as several tiles or slices, each of which it sees by itself."""
    one_tile: bool = False
    """Every image becomes one tile of one size, which GenAI encodes by itself."""
    genai_replaces_input: bool = False
    """GenAI grafts its preprocessing onto the vision graph, in place of the graph's own input."""
    pixel_grid: Callable[[Settings], PixelGrid] | None = None
    """Where GenAI scales otherwise than the source, and no graph can help. A caller then scales each image first."""
    turned_grids: Callable[[Settings], dict[str, Any]] | None = None
    """The preprocessor's change that swaps the width and the height of each grid of tiles."""
    genai_suffix: str = ""
    """What GenAI adds after a placeholder that it puts in front of a message."""
    genai_defaults: tuple[GenAIDefault, ...] = NORMALIZATION

    def tag(self, index: int) -> str:
        return self.placeholder.replace("{number}", str(index + 1))


def rows(count: int, settings: Settings) -> str:
    if count > MOST_ROWS:
        raise UnusableValue(settings.preprocessor.file, "the tokens for one image", count, f"at most {MOST_ROWS:,}")
    return ROW * count


def single(value: float) -> float:
    """Round to 32 bits, where GenAI computes in them and the result decides a count."""
    rounded: float = struct.unpack("f", struct.pack("f", value))[0]
    return rounded


def nearest_grid(size: Size, edge: int, counts: range, *, genai: bool) -> Size:
    """InternVL's choice: the nearest in aspect. Of two as near, the larger wins if the image fills half of it."""
    real = single if genai else float
    aspect = real(size.width / size.height)

    def distance(grid: Size) -> float:
        return abs(real(aspect - real(grid.width / grid.height)))

    grids = grids_of(counts.start, counts.stop - 1)
    best = grids[0]
    for grid in grids:
        half_filled = size.width * size.height > edge**2 * grid.width * grid.height / 2
        if distance(grid) < distance(best) or (distance(grid) == distance(best) and half_filled):
            best = grid
    return best
