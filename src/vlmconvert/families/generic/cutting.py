"""What a kind of image processor does to an image of a given size."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from vlmconvert.families._settings import Values
from vlmconvert.families._size import Size
from vlmconvert.families.generic.arithmetic import Number, pick

Limits = Mapping[str, Number]
Changes = dict[str, Any]
ONE_TILE = Size(1, 1)


@dataclass(frozen=True)
class Scale:
    size: Size


@dataclass(frozen=True)
class Place:
    """Put the image on a canvas, which pads it or crops it."""

    size: Size
    corner: Size
    fill: tuple[int, ...] = (0, 0, 0)


Steps = tuple[Scale | Place, ...]


@dataclass(frozen=True)
class View:
    steps: Steps
    """They make the canvas, which is cut into the grid."""
    grid: Size = ONE_TILE
    overview: Steps = ()
    """They make one more image, from the original unless `overview_of_canvas`."""
    overview_of_canvas: bool = False
    overview_first: bool = False
    has_overview: Number = 0
    has_tiles: Number = 1

    @property
    def canvas(self) -> Size:
        return self.steps[-1].size

    @property
    def images(self) -> Number:
        return self.grid.width * self.grid.height * self.has_tiles + self.has_overview


def pick_size(test: Any, chosen: Size, otherwise: Size) -> Size:
    return Size(pick(test, chosen.width, otherwise.width), pick(test, chosen.height, otherwise.height))


def centred(size: Size, canvas: Size, fill: tuple[int, ...] = (0, 0, 0)) -> Place:
    """For a canvas that is no smaller than the image."""
    return Place(canvas, Size((canvas.width - size.width) // 2, (canvas.height - size.height) // 2), fill)


@dataclass(frozen=True)
class Cutting(ABC):
    """Raises UnusableValue where the settings are not those of its kind."""

    values: Values
    """The source's own settings. A graph is made for them, and can take lower limits but no higher ones."""
    variant: str

    name: ClassVar[str]
    variants: ClassVar[tuple[str, ...]] = ("",)
    """Processors with the same settings differ in these ways. A build finds out which one it has."""
    keeps_size: ClassVar[bool] = False

    @abstractmethod
    def view(self, size: Size, limits: Limits) -> View: ...

    def limits(self, values: Values) -> dict[str, int]:
        """The numbers that bound an image's tokens."""
        return {}

    def features(self, size: Size, view: View, tile_rows: int) -> Number:
        """How many rows the encoder puts out."""
        return view.images * tile_rows

    def caps(self, values: Values, rows_allowed: int) -> Iterator[Changes]:
        """Lower limits, the mildest first."""
        yield from ()

    def tile_cap(self, values: Values, tiles: int) -> Changes | None:
        """None where there is no such setting."""
        return None

    def examples(self) -> Iterator[tuple[Changes, Size]]:
        """For each grid, settings and a size of image that give it."""
        yield {}, Size(448, 448)
