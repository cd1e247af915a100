"""Processors that bring every image to one size."""

from vlmconvert.families._settings import Values
from vlmconvert.families._size import Size
from vlmconvert.families.generic.arithmetic import divided_to_even, least, most
from vlmconvert.families.generic.cutting import Changes, Cutting, Limits, Place, Scale, Steps, View, centred


class FixedSize(Cutting):
    name = "a fixed size"
    variants = ("", "padded first", "padded last")

    def view(self, size: Size, limits: Limits) -> View:
        if self.variant == "padded last":
            return View(self._fitted(size))
        steps: Steps = ()
        if self.variant == "padded first":
            edge = most(*size)
            steps = (centred(size, Size(edge, edge), self._mean_colour),)
            size = Size(edge, edge)
        scaled = self._scaled(size)
        steps += (Scale(scaled),)
        if not self.values.get("do_center_crop"):
            return View(steps)
        crop = Size(self.values.count("crop_size.width"), self.values.count("crop_size.height"))
        corner = Size(-((scaled.width - crop.width) // 2), -((scaled.height - crop.height) // 2))
        return View((*steps, Place(crop, corner)))

    def _scaled(self, size: Size) -> Size:
        if not (self.values.get("size.shortest_edge") and self.values.get("do_center_crop")):
            return Size(self.values.count("size.width"), self.values.count("size.height"))
        edge = self.values.count("size.shortest_edge")
        return Size(*(side * edge // least(*size) for side in size))

    def _fitted(self, size: Size) -> Steps:
        edge = self.values.count("size.height")
        shortest = self.values.count("min_size", 1)
        scaled = Size(*(most(divided_to_even(side * edge, most(*size)), shortest) for side in size))
        return Scale(scaled), centred(scaled, Size(edge, edge), self._mean_colour)

    @property
    def _mean_colour(self) -> tuple[int, ...]:
        return tuple(int(255 * mean) for mean in self.values.items("image_mean"))

    def tile_cap(self, values: Values, tiles: int) -> Changes:
        return {}
