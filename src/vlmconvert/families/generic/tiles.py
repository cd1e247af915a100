"""Processors that cut an image into square tiles, and add an overview of it."""

import math
from collections.abc import Iterator

from vlmconvert.families._settings import Values
from vlmconvert.families._size import Size, grids_of
from vlmconvert.families.generic.arithmetic import Number, distance, divided_up, least, most, pick
from vlmconvert.families.generic.cutting import (
    ONE_TILE,
    Changes,
    Cutting,
    Limits,
    Place,
    Scale,
    Steps,
    View,
    pick_size,
)

MOST_TILES = 64
_LONGEST_EDGE = 4096


def nearest_in_aspect(size: Size, edge: int, grids: list[Size], most_tiles: Number) -> Size:
    """Of two grids that are as near, the larger wins if the image fills half of it."""
    best = grids[0]
    for grid in grids[1:]:
        tiles = grid.width * grid.height
        gap = distance(size.width * grid.height, size.height * grid.width) * best.height
        least_gap = distance(size.width * best.height, size.height * best.width) * grid.height
        is_half_filled = 2 * size.width * size.height > tiles * edge**2
        is_better = (gap < least_gap) | ((gap == least_gap) & is_half_filled)
        best = pick_size(is_better & (most_tiles >= tiles), grid, best)
    return best


def scaled_by(grid: Size, edge: int) -> Size:
    return Size(grid.width * edge, grid.height * edge)


class ByLongestEdge(Cutting):
    name = "tiles by the longest edge"

    @property
    def edge(self) -> int:
        return self.values.count("max_image_size.longest_edge")

    def limits(self, values: Values) -> dict[str, int]:
        longest = values.count("size.longest_edge", most=min(_LONGEST_EDGE, math.isqrt(MOST_TILES) * 2 * self.edge))
        return {"longest_edge": longest, "splits": int(values.get("do_image_splitting") is not False)}

    def view(self, size: Size, limits: Limits) -> View:
        long = limits["longest_edge"]
        short = least(*size) * long // most(*size)
        short = most(short + short % 2, 1)
        is_wide = size.width >= size.height
        scaled = pick_size(is_wide, Size(long, short), Size(short, long))
        along = divided_up(long, self.edge)
        across = most(divided_up(short * along * self.edge // long, self.edge), 1)
        grid = pick_size(limits["splits"], pick_size(is_wide, Size(along, across), Size(across, along)), ONE_TILE)
        steps = Scale(scaled), Scale(scaled_by(grid, self.edge))
        overview = (Scale(Size(self.edge, self.edge)),)
        return View(steps, grid, overview, overview_of_canvas=True, has_overview=grid.width * grid.height > 1)

    def caps(self, values: Values, rows_allowed: int) -> Iterator[Changes]:
        for along in range(math.ceil(values.count("size.longest_edge") / self.edge), 0, -1):
            yield {"size": {"longest_edge": along * self.edge}}

    def tile_cap(self, values: Values, tiles: int) -> Changes:
        along = math.isqrt(tiles)
        if along == 1:
            return {"do_image_splitting": False}
        return {"size": {"longest_edge": min(along * self.edge, values.count("size.longest_edge"))}}

    def examples(self) -> Iterator[tuple[Changes, Size]]:
        sides = range(1, math.ceil(self.limits(self.values)["longest_edge"] / self.edge) + 1)
        for grid in (Size(across, down) for across in sides for down in sides):
            changes = {"size": {"longest_edge": max(grid) * self.edge}, "do_image_splitting": True}
            yield changes, scaled_by(grid, 64)


class _ByCount(Cutting):
    """`max_patches` is the most tiles."""

    @property
    def edge(self) -> int:
        return self.values.count("size.height")

    @property
    def grids(self) -> list[Size]:
        return grids_of(self.values.count("min_patches", 1), self.limits(self.values)["tiles"])

    def limits(self, values: Values) -> dict[str, int]:
        return {"tiles": values.count("max_patches", most=MOST_TILES)}

    def _with_overview(self, steps: Steps, grid: Size) -> View:
        return View(steps, grid, (Scale(Size(self.edge, self.edge)),), has_overview=grid.width * grid.height > 1)

    def caps(self, values: Values, rows_allowed: int) -> Iterator[Changes]:
        counts = range(values.count("max_patches"), self.values.count("min_patches", 1) - 1, -1)
        return ({"max_patches": count} for count in counts)

    def tile_cap(self, values: Values, tiles: int) -> Changes:
        return {"max_patches": max(min(tiles, values.count("max_patches")), self.values.count("min_patches", 1))}

    def examples(self) -> Iterator[tuple[Changes, Size]]:
        return (({"max_patches": grid.width * grid.height}, scaled_by(grid, self.edge)) for grid in self.grids)


class ByNearestAspect(_ByCount):
    name = "tiles by the nearest aspect"
    variants = ("", "16 along a side")

    @property
    def grids(self) -> list[Size]:
        return [grid for grid in super().grids if not self.variant or max(grid) <= 16]

    def view(self, size: Size, limits: Limits) -> View:
        grid = nearest_in_aspect(size, self.edge, self.grids, limits["tiles"])
        return self._with_overview((Scale(scaled_by(grid, self.edge)),), grid)


class ByLeastScaling(_ByCount):
    name = "tiles by the least scaling"
    variants = ("stretched", "padded")

    def view(self, size: Size, limits: Limits) -> View:
        grid = self._grid(size, limits["tiles"])
        canvas = scaled_by(grid, self.edge)
        if self.variant == "stretched":
            return self._with_overview((Scale(canvas),), grid)
        room = Size(*(least(most(side, self.edge), whole) for side, whole in zip(size, canvas, strict=True)))
        by_width = Size(room.width, most(size.height * room.width // size.width, 1))
        by_height = Size(most(size.width * room.height // size.height, 1), room.height)
        scaled = pick_size(room.width * size.height < room.height * size.width, by_width, by_height)
        return self._with_overview((Scale(scaled), Place(canvas, Size(0, 0))), grid)

    def _grid(self, size: Size, most_tiles: Number) -> Size:
        """The smallest that holds the image, or else the one that shrinks it least."""
        best = ONE_TILE
        best_scale = least(*size)
        best_holds = most(*size) <= self.edge
        for grid in self.grids[1:]:
            scale = least(grid.width * size.height, grid.height * size.width)  # times the area, over the edge
            holds = (size.width <= grid.width * self.edge) & (size.height <= grid.height * self.edge)
            is_better = pick(best_holds, 1 * (holds & (scale < best_scale)), 1 * (scale > best_scale))
            is_better = is_better * (most_tiles >= grid.width * grid.height)
            best = pick_size(is_better, grid, best)
            best_scale = pick(is_better, scale, best_scale)
            best_holds = pick(is_better, 1 * holds, 1 * best_holds)
        return best
