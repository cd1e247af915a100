"""Encode an image's tiles one after the other, in the memory of one. Equal blank tiles are encoded once."""

import math
from typing import Any

import numpy as np

from vlmconvert.families import PIXEL_NODES, Role
from vlmconvert.kinds import Device, Speedup

from .editing import counting, has_node, length_of, places_of, take_over
from .loops import ancestors, copy_between, new_loop
from .model import Pass, Subject

_NAME = Speedup.TILE_BY_TILE


def cuts_in_graph(subject: Subject) -> bool | None:
    """Whether the graph cuts the tiles itself. The NPU needs fixed shapes."""
    family = subject.family
    if not (family.imaging and family.imaging.is_tiled) or subject.target.device == Device.NPU:
        return None
    return family.carried is not None


def loop_over_tiles(model: Any, is_cut_here: bool) -> bool:
    from openvino import opset13 as op

    if has_node(model, _NAME):
        return False
    starts, ends = _encoder_within(model) if is_cut_here else _whole(model)
    if not starts or any(start.get_partial_shape()[_tile_axis(start)].is_static for start in starts):
        return False
    encoder = copy_between(starts, ends)
    if is_cut_here and not _keeps_tiles_apart(encoder):
        return False

    axis = _tile_axis(starts[0])
    order = None
    if len(starts) == 1:
        kept, order = _distinct(starts[0], axis)
        starts = [op.gather(starts[0], kept, axis).output(0)]
    results = [op.result(op.unsqueeze(result.input_value(0), 0)) for result in encoder.get_results()]
    loop = new_loop(_NAME, length_of(starts[0], axis), op.constant(np.True_), results, encoder.get_parameters())
    for parameter, start in zip(encoder.get_parameters(), starts, strict=True):
        loop.set_sliced_input(parameter, start, 0, 1, 1, -1, axis)
    outputs = [loop.get_concatenated_slices(result.output(0), 0, 1, 1, -1, 0) for result in results]
    loop.validate_and_infer_types()
    for end, output in zip(ends, outputs, strict=True):
        tiles = output if order is None else op.gather(output, order, 0)
        others = op.slice(op.shape_of(tiles), [2], [len(end.get_partial_shape()) + 1], [1])
        take_over(end, op.reshape(tiles, op.concat([np.array([-1]), others], 0), False).output(0))
    return True


def _whole(model: Any) -> tuple[list[Any], list[Any]]:
    """Each input that is read has a line for each tile, and so has each output."""
    read = [parameter.output(0) for parameter in model.get_parameters() if parameter.output(0).get_target_inputs()]
    return read, [result.input_value(0) for result in model.get_results()]


def _encoder_within(model: Any) -> tuple[list[Any], list[Any]]:
    """From the image processor's steps to the last linear layer. Nothing, if more than the tiles goes into that."""
    nodes = [node for node in model.get_ordered_ops() if not node.get_friendly_name().startswith(PIXEL_NODES)]
    end = [node for node in nodes if node.get_type_name() == "MatMul"][-1].output(0)
    steps = [node for node in model.get_ops() if node.get_friendly_name().startswith(PIXEL_NODES)]
    prepared = {output for node in steps if node.get_type_name() != "Constant" for output in node.outputs()}
    read = {value for node in ancestors([end], prepared).values() for value in node.input_values()}
    starts = list(read & prepared)
    return (starts if len(starts) == 1 else []), [end]


def _tile_axis(tiles: Any) -> int:
    """Some models take a batch of one image before it."""
    return int(len(tiles.get_partial_shape()) == 5)


def _keeps_tiles_apart(encoder: Any) -> bool:
    """Then twice the tiles give twice the rows, and no attention layer gets more keys or any result more than twice."""
    two, four = (_shapes(encoder, count) for count in (2, 4))
    if not two or not four:
        return False
    for (kind, small), (_, large) in zip(two, four, strict=True):
        if math.prod(large) != 2 * math.prod(small):
            return False
        if kind == "ScaledDotProductAttention" and small[-2:] != large[-2:]:
            return False
    return two[-1][1][1:] == four[-1][1][1:]


def _shapes(encoder: Any, tiles: int) -> list[tuple[str, list[int]]]:
    """Of the floats that are computed from the pixels, in order. Empty if some stay unknown."""
    trial = encoder.clone()
    (pixels,) = trial.get_parameters()
    shape = pixels.get_partial_shape()
    shape[_tile_axis(pixels.output(0))] = tiles
    trial.reshape(shape)
    computed = {pixels.get_name()}
    shapes = []
    for node in trial.get_ordered_ops():
        reads_pixels = any(value.get_node().get_name() in computed for value in node.input_values())
        if reads_pixels and node.get_output_element_type(0).is_real():
            if node.get_output_partial_shape(0).is_dynamic:
                return []
            computed.add(node.get_name())
            shapes.append((node.get_type_name(), list(node.get_output_shape(0))))
    return shapes


def _distinct(tiles: Any, axis: int) -> tuple[Any, Any]:
    """The tiles to encode, and for each of all tiles its place among those. Only tiles of one colour are compared."""
    from openvino import opset13 as op

    count = length_of(tiles, axis)
    by_tile = op.concat([count, np.array([-1])], 0)
    lowest = op.reshape(op.reduce_min(tiles, [-2, -1]), by_tile, False)
    highest = op.reshape(op.reduce_max(tiles, [-2, -1]), by_tile, False)
    # Both ways round, that holds only if neither tile has a second colour.
    fits = op.reduce_logical_and(op.equal(op.unsqueeze(lowest, 0), op.unsqueeze(highest, 1)), [2])
    is_equal = op.logical_and(fits, op.transpose(fits, [1, 0]))
    own = counting(count)
    first = op.reduce_min(op.select(is_equal, op.unsqueeze(own, 0), op.unsqueeze(own, 1)), [1])
    is_kept = op.equal(first, own)
    places = op.cum_sum(op.convert(is_kept, "i64"), np.int64(0), exclusive=True)
    return places_of(is_kept), op.gather(places, first, 0)


TILE_BY_TILE = Pass(
    name=_NAME.value,
    purpose="the encoder takes one tile at a time",
    submodels=(Role.VISION,),
    settings_for=cuts_in_graph,
    edit=loop_over_tiles,
)
