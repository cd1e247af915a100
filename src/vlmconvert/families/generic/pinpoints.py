"""Processors that choose a canvas from a list. The model joins the tiles' features, and trims the padding off."""

import math
from collections.abc import Iterator

from vlmconvert.families._settings import UnusableValue, Values
from vlmconvert.families._size import Size
from vlmconvert.families.generic.arithmetic import Number, divided_up, least, pick, rounded_down
from vlmconvert.families.generic.cutting import Changes, Cutting, Limits, Scale, View, centred, pick_size

_KEY = "image_grid_pinpoints"


class ByPinpoints(Cutting):
    name = "tiles by pinpoints"

    @property
    def edge(self) -> int:
        return self.values.count(self.values.first_key("size.height", "size.shortest_edge"))

    def _canvases(self, values: Values) -> list[Size]:
        pairs = values.items(_KEY)
        if not pairs or not all(isinstance(pair, list) and list(map(type, pair)) == [int, int] for pair in pairs):
            raise UnusableValue(values.file, _KEY, pairs, "a list of heights and widths")
        return [Size(width, height) for height, width in pairs]

    def _tiles(self, canvas: Size) -> int:
        return canvas.width * canvas.height // self.edge**2

    def limits(self, values: Values) -> dict[str, int]:
        return {"tiles": max(map(self._tiles, self._canvases(values)))}

    def view(self, size: Size, limits: Limits) -> View:
        zero = 0 * size.width  # a trace cannot join a tensor and a bool
        best = Size(zero, zero)
        best_kept: Number = -1
        for canvas in self._canvases(self.values):
            area_if_wide = canvas.width * (size.height * canvas.width // size.width)
            area_if_tall = canvas.height * (size.width * canvas.height // size.height)
            fitted = pick(_is_wider(size, canvas), area_if_wide, area_if_tall)
            kept = least(fitted, size.width * size.height)
            is_smaller = canvas.width * canvas.height < best.width * best.height
            is_better = (kept > best_kept) | ((kept == best_kept) & is_smaller)
            is_better = is_better & (limits["tiles"] >= self._tiles(canvas))
            best = pick_size(is_better, canvas, best)
            best_kept = pick(is_better, kept, best_kept)
        by_width = Size(best.width, divided_up(size.height * best.width, size.width))
        by_height = Size(divided_up(size.width * best.height, size.height), best.height)
        scaled = pick_size(_is_wider(size, best), by_width, by_height)
        grid = Size(best.width // self.edge, best.height // self.edge)
        overview = (Scale(Size(self.edge, self.edge)),)
        return View((Scale(scaled), centred(scaled, best)), grid, overview, overview_first=True, has_overview=1)

    def trimmed(self, size: Size, view: View, tile_rows: int) -> tuple[Size, Size, Size]:
        """Of the joined features: the margins, what is left inside them, and the size to which that is shrunk."""
        side = math.isqrt(tile_rows)
        whole = Size(view.grid.width * side, view.grid.height * side)
        above = Size(0, (whole.height - size.height * whole.width // size.width) // 2)
        beside = Size((whole.width - size.width * whole.height // size.height) // 2, 0)
        margin = pick_size(_is_wider(size, whole), above, beside)
        left = Size(whole.width - 2 * margin.width, whole.height - 2 * margin.height)
        tiles = str(self.values.get("processor.vision_aspect_ratio")).removeprefix("anyres_max_")
        if not tiles.isdecimal():
            return margin, left, left
        ratio = (left.width * left.height / (int(tiles) * tile_rows)) ** 0.5
        shrunk = Size(*(rounded_down(length / (ratio + 1e-9)) for length in left))
        return margin, left, pick_size(ratio > 1.1, shrunk, left)

    def features(self, size: Size, view: View, tile_rows: int) -> Number:
        *_, final = self.trimmed(size, view, tile_rows)
        return tile_rows + final.height * (final.width + 1)

    def caps(self, values: Values, rows_allowed: int) -> Iterator[Changes]:
        counts = sorted(set(map(self._tiles, self._canvases(values))), reverse=True)
        return (self.tile_cap(values, count) for count in counts)

    def tile_cap(self, values: Values, tiles: int) -> Changes:
        canvases = self._canvases(values)
        tiles = max(tiles, min(map(self._tiles, canvases)))
        return {_KEY: [[canvas.height, canvas.width] for canvas in canvases if self._tiles(canvas) <= tiles]}


def _is_wider(size: Size, canvas: Size) -> Number:
    return size.width * canvas.height > size.height * canvas.width
