"""Processors that keep an image near its own size, so that its tokens grow with its area."""

import math
from abc import abstractmethod
from collections.abc import Iterator

from vlmconvert.families._imaging import PixelGrid
from vlmconvert.families._settings import Values
from vlmconvert.families._size import Size, grids_of
from vlmconvert.families.generic.arithmetic import Number, divided_to_even, divided_up, most, rounded_down, rounded_up
from vlmconvert.families.generic.cutting import ONE_TILE, Changes, Cutting, Limits, Scale, View, pick_size
from vlmconvert.families.generic.tiles import MOST_TILES, nearest_in_aspect, scaled_by


def cells_within(size: Size, step: int, fewest_pixels: Number, most_pixels: Number) -> Size:
    """The cells of `step` pixels across and down, with the image's aspect and an area between the two."""
    own = Size(*(most(divided_to_even(side, step), 1) for side in size))
    aspects = size.width / size.height, size.height / size.width
    shrunk = Size(*(most(rounded_down((aspect * most_pixels) ** 0.5 / step), 1) for aspect in aspects))
    grown = Size(*(rounded_up((aspect * fewest_pixels) ** 0.5 / step) for aspect in aspects))
    count = own.width * own.height
    kept = pick_size(count < divided_up(fewest_pixels, step**2), grown, own)
    return pick_size(count > most_pixels // step**2, shrunk, kept)


class Native(Cutting):
    keeps_size = True

    @property
    @abstractmethod
    def step(self) -> int:
        """The pixels along the square that becomes one token."""

    def cells(self, view: View) -> Size:
        return Size(view.canvas.width // self.step, view.canvas.height // self.step)

    def features(self, size: Size, view: View, tile_rows: int) -> Number:
        cells = self.cells(view)
        return cells.width * cells.height


class WithinArea(Native):
    name = "native resolution within an area"
    variants = ("", "each frame counts")

    @property
    def step(self) -> int:
        return self.values.count("patch_size") * self.values.count("merge_size")

    @property
    def _frames(self) -> int:
        return self.values.count("temporal_patch_size") if self.variant else 1

    def limits(self, values: Values) -> dict[str, int]:
        fewest, most_pixels = (values.count(f"size.{key}") // self._frames for key in ("shortest_edge", "longest_edge"))
        return {"fewest_pixels": fewest, "most_pixels": most_pixels}

    def pixel_grid(self, values: Values) -> PixelGrid:
        return PixelGrid(self.step, *self.limits(values).values())

    def view(self, size: Size, limits: Limits) -> View:
        cells = cells_within(size, self.step, limits["fewest_pixels"], limits["most_pixels"])
        return View((Scale(scaled_by(cells, self.step)),))

    def caps(self, values: Values, rows_allowed: int) -> Iterator[Changes]:
        most_pixels = min(rows_allowed * self.step**2 * self._frames, self.values.count("size.longest_edge"))
        # Small images are rounded up, which must not pass the cap.
        fewest = min(values.count("size.shortest_edge"), most_pixels // 4)
        size = {"shortest_edge": fewest, "longest_edge": most_pixels}
        yield {"min_pixels": fewest, "max_pixels": most_pixels, "size": size}


class WithinEdge(Native):
    name = "native resolution within an edge"
    variants = ("", "to whole patches")

    @property
    def step(self) -> int:
        return self.values.count("processor.patch_size") * self.values.count("processor.spatial_merge_size", 1)

    def limits(self, values: Values) -> dict[str, int]:
        return {"longest_edge": values.count("size.longest_edge", most=1 << 14)}

    def view(self, size: Size, limits: Limits) -> View:
        long = most(most(*size), limits["longest_edge"])
        unit = self.values.count("processor.patch_size") if self.variant else self.step
        sides = (divided_up(side * limits["longest_edge"] // long, unit) * unit for side in size)
        return View((Scale(Size(*(most(side, self.step) for side in sides))),))

    def caps(self, values: Values, rows_allowed: int) -> Iterator[Changes]:
        longest = min(math.isqrt(rows_allowed), values.count("size.longest_edge") // self.step)
        return ({"size": {"longest_edge": cells * self.step}} for cells in range(longest, 0, -1))


class NativeOrTiles(Cutting):
    """A small image stays whole. A large one is cut into tiles, and its overview keeps its aspect."""

    name = "native resolution with tiles for a large image"

    @property
    def edge(self) -> int:
        return self.values.count("tile_size")

    @property
    def step(self) -> int:
        return self.values.count("encoder_patch_size") * self.values.count("downsample_factor")

    @property
    def _grids(self) -> list[Size]:
        return grids_of(self.values.count("min_tiles"), self.values.count("max_tiles", most=MOST_TILES))

    def limits(self, values: Values) -> dict[str, int]:
        return {"tiles": 1 if values.get("do_image_splitting") is False else values.count("max_tiles")}

    def view(self, size: Size, limits: Limits) -> View:
        most_cells = self.values.count("max_image_tokens")
        fewest_pixels = self.values.count("min_image_tokens") * self.step**2
        small = cells_within(size, self.step, fewest_pixels, most_cells * self.step**2)
        cells = divided_to_even(size.width, self.step) * divided_to_even(size.height, self.step)
        is_cut = (cells > most_cells * float(self.values.get("max_pixels_tolerance") or 1)) & (limits["tiles"] > 1)
        grid = pick_size(is_cut, nearest_in_aspect(size, self.edge, self._grids, limits["tiles"]), ONE_TILE)
        overview = (Scale(scaled_by(small, self.step)),)
        return View((Scale(scaled_by(grid, self.edge)),), grid, overview, has_overview=1, has_tiles=is_cut)

    def features(self, size: Size, view: View, tile_rows: int) -> Number:
        small = view.overview[-1].size
        return (view.images - 1) * (self.edge // self.step) ** 2 + small.width * small.height // self.step**2

    def caps(self, values: Values, rows_allowed: int) -> Iterator[Changes]:
        return (self.tile_cap(values, count) for count in range(values.count("max_tiles"), 0, -1))

    def tile_cap(self, values: Values, tiles: int) -> Changes:
        if tiles < self.values.count("min_tiles"):
            return {"min_tiles": 1, "max_tiles": 1}
        return {"max_tiles": min(tiles, values.count("max_tiles"))}

    def examples(self) -> Iterator[tuple[Changes, Size]]:
        yield {}, Size(self.step, self.step)
        for grid in self._grids if self.limits(self.values)["tiles"] > 1 else ():
            yield {"max_tiles": grid.width * grid.height}, scaled_by(grid, 2 * self.edge)
