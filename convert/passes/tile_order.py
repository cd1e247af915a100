"""Put Phi-3-vision's tiles back in their places, inside the projection graph.

GenAI lays a grid of tiles out with its width and height swapped, and takes the number of an image's tokens from this
graph's output. The length of the input tells the grid.
"""

from functools import partial
from typing import Any

import numpy as np

from vlmconvert.families import GENAI_LAYOUT, Settings, submodels_of
from vlmconvert.kinds import Correction

from .editing import divert, has_node
from .model import Pass, if_needed

_NAME = Correction.TILE_ORDER
_ALONG = 12
"""The rows along a tile."""
_AFTER_TILES = 1 + _ALONG * (_ALONG + 1)
"""A separator, and the overview with its line ends."""
_MOST_TILES = 256


def _grids_by_length() -> Any:
    """By the number of rows, in dozens. Two very long grids can have one length, and the smaller then counts."""
    grids = np.ones(((_ALONG + 1) * _MOST_TILES + 1, 2), np.int32)
    for count in range(_MOST_TILES, 0, -1):
        for across in (across for across in range(1, count + 1) if count % across == 0):
            grids[_ALONG * count + across] = across, count // across
    return grids


def lay_out_again(model: Any, _: object) -> bool:
    from openvino import opset13 as op

    if has_node(model, _NAME):
        return False
    along = np.int64(_ALONG)
    one = np.int64(1)

    def rearranged(rows: Any) -> Any:
        length = op.gather(op.shape_of(rows), 1, 0)
        in_tiles = op.subtract(length, np.int64(_AFTER_TILES))
        grid = op.convert(op.gather(_grids_by_length(), op.divide(in_tiles, along), 0), "i64")
        across, down = (op.gather(grid, axis, 0) for axis in (0, 1))
        width, height = (op.multiply(count, along) for count in (across, down))

        line = op.add(width, one)
        place = op.range(np.int64(0), op.multiply(height, line), one, "i64")
        y, x = op.divide(place, line), op.floor_mod(place, line)
        tile = op.add(op.multiply(op.divide(y, along), across), op.divide(x, along))
        given_y = op.add(op.multiply(op.divide(tile, down), along), op.floor_mod(y, along))
        given_x = op.add(op.multiply(op.floor_mod(tile, down), along), op.floor_mod(x, along))
        given_place = op.add(op.multiply(given_y, op.add(height, one)), given_x)
        # The given lines are `height` long, so that is the place of a line end.
        order = op.select(op.equal(x, width), height, given_place)
        return op.gather(rows, op.concat([order, op.range(in_tiles, length, one, "i64")], 0), 1)

    divert(model.get_parameters()[0].output(0), rearranged, _NAME)
    return True


def mark_layout(_: Settings) -> dict[str, Any]:
    return {GENAI_LAYOUT: True}


TILE_ORDER = Pass(
    name=_NAME.value,
    purpose="GenAI sees an oblong image's tiles in their right places",
    submodels=submodels_of(_NAME),
    settings_for=partial(if_needed, _NAME),
    edit=lay_out_again,
    image_settings=mark_layout,
)
