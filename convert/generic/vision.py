"""The vision graphs: the image processor's steps, then the encoder, then the tokens between an image's features."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import openvino
import torch
from openvino import opset13 as op

from vlmconvert.families import PIXEL_NODES, Carried, Size, View
from vlmconvert.families.generic.native import Native, WithinArea
from vlmconvert.families.generic.pinpoints import ByPinpoints
from vlmconvert.modeldir.image_limits import limit_node

from .encoding import fixed_positions, image_rows
from .feeding import Inputs, inputs_of_cells, model_inputs, numbers
from .traceable import Call, converted, named

_EXAMPLE = Size(230, 90)
_EXAMPLE_CELLS = Size(5, 3)
_FIXED_AXES = {"image_grid_thw": 1, "image_sizes": 1, "spatial_shapes": 1, "trimming": 0}
"""The first axis of these inputs from which on their shapes never change."""


@dataclass(frozen=True)
class _Front:
    """The steps from what GenAI feeds to what the model takes."""

    prepare: Callable[..., Inputs]
    examples: dict[str, torch.Tensor]
    shapes: list[list[int]]


def _from_whole_image(carried: Carried) -> _Front:
    cutting = carried.cutting
    limits = cutting.limits(cutting.values)

    def prepare(pixels: torch.Tensor, grid: torch.Tensor, *given: torch.Tensor) -> Inputs:
        size = Size(grid[0, 2], grid[0, 1])
        image = pixels.round().byte().reshape(size.height, size.width, 3)
        inputs, view = model_inputs(carried, image, size, dict(zip(limits, given, strict=True)))
        if isinstance(cutting, ByPinpoints):
            margin, left, final = cutting.trimmed(size, view, carried.tile_rows)
            inputs["trimming"] = numbers(*view.grid, *margin, *left, *final)
        if carried.frame.separator_ids:
            inputs |= _row_order(carried, size, view)
        return inputs

    examples = {
        "pixel_values": torch.full((_EXAMPLE.width * _EXAMPLE.height, 3), 9.0),
        "image_grid_thw": torch.tensor([[1, _EXAMPLE.height, _EXAMPLE.width]]),
        **{limit_node(name): torch.tensor(value) for name, value in limits.items()},
    }
    return _Front(prepare, examples, [[-1, 3], [1, 3], *[[]] * len(limits)])


def _from_cells(carried: Carried) -> _Front:
    cutting = carried.cutting
    assert isinstance(cutting, WithinArea)

    def prepare(squares: torch.Tensor, bounds: torch.Tensor, places: torch.Tensor) -> Inputs:
        # GenAI's first rotary frequency is 1, so these angles are each square's line and column.
        sides = places[bounds[1:].long() - 1].round().long() + 1
        return inputs_of_cells(carried, squares, torch.cat([torch.ones_like(sides[:, :1]), sides], 1), None)

    count = _EXAMPLE_CELLS.width * _EXAMPLE_CELLS.height
    examples = {
        "hidden_states": torch.zeros(count, 3 * cutting.step**2),
        "cu_seq_lens": torch.tensor([0, count], dtype=torch.int32),
        "rotary_pos_emb": torch.cartesian_prod(*map(torch.arange, _EXAMPLE_CELLS[::-1])).float(),
    }
    return _Front(prepare, examples, [[-1, 3 * cutting.step**2], [-1], [-1, 2]])


def _row_order(carried: Carried, size: Size, view: View) -> Inputs:
    """For each row of the image: the feature that it is, and the separator that it is instead, or -1."""
    cutting = carried.cutting
    frame = carried.frame
    ids = frame.separator_ids
    features = cutting.features(size, view, carried.tile_rows)
    if isinstance(cutting, Native):
        cells = cutting.cells(view)
        period = cells.width + len(frame.line_end)
        rows = torch.arange(cells.height * period - len(frame.line_end))
        past_line = rows % period - cells.width
        line_end = torch.tensor([ids.index(id) for id in frame.line_end])
        separators = torch.where(past_line >= 0, line_end[past_line.clamp(min=0)], -1)
    else:
        # One table holds each grid's rows as far as its last separator. Its first entry stands for any other row.
        grids = [Size(*map(int, name.split("x"))) for name in frame.separators]
        spans = np.zeros((*(np.max(grids, 0) + 2), 3), np.int64)
        table = [-1]
        for grid, entries in zip(grids, frame.separators.values(), strict=True):
            places = {before + number: ids.index(id) for number, (before, id) in enumerate(entries)}
            spans[grid] = len(table), max(places) + 1, len(places)
            table += [places.get(place, -1) for place in range(max(places) + 1)]
        cell = torch.minimum(numbers(*view.grid), torch.tensor(spans.shape[:2]) - 1)
        span = torch.from_numpy(spans.reshape(-1, 3)).index_select(0, cell[:1] * spans.shape[1] + cell[1:])[0]
        rows = torch.arange(features + span[2])
        separators = torch.tensor(table)[(span[0] + rows) * (rows < span[1])]
    return {"features": ((separators < 0).long().cumsum(0) - 1).clamp(min=0), "separators": separators}


def vision_graph(model: Any, carried: Carried, separators: torch.nn.Module | None) -> Any:
    """`separators` looks up the embeddings of the frame's `separator_ids`, by their order."""
    front = _from_cells(carried) if carried.has_three_axes else _from_whole_image(carried)
    examples = list(front.examples.values())
    inputs = front.prepare(*examples)
    steps = converted(Call(lambda *fed: tuple(front.prepare(*fed).values())), examples, front.shapes)

    def encode(*fed: torch.Tensor) -> torch.Tensor:
        given = dict(zip(inputs, fed, strict=True))
        rows = image_rows(model, carried, given)
        if separators is None:
            return rows
        embedded = separators(given["separators"].clamp(min=0))
        embedded = torch.nn.functional.pad(embedded, (0, int(rows.shape[-1] - embedded.shape[-1])))
        return torch.where(given["separators"][:, None] < 0, rows[given["features"]], embedded)

    shapes = [_shape(carried, name, value) for name, value in inputs.items()]
    modules = {"model": model} | ({} if separators is None else {"separators": separators})
    with fixed_positions(model, carried, inputs):
        encoder = converted(Call(encode, **modules), [value.contiguous() for value in inputs.values()], shapes)
    return _joined(steps, front, encoder)


def _shape(carried: Carried, name: str, example: torch.Tensor) -> list[int]:
    shape = list(example.shape)
    if name in _FIXED_AXES:
        return [-1 if axis < _FIXED_AXES[name] else size for axis, size in enumerate(shape)]
    if name == "pixel_values" and isinstance(carried.cutting, Native) and not carried.packing.patch_axes:
        return [1, 3, -1, -1]
    if name == "pixel_values" and len(shape) == 5:
        return [1, -1, *shape[2:]]
    return [-1, *shape[1:]] if name == "pixel_values" else [-1] * len(shape)


def _keep_in_f32(steps: Any) -> None:
    """Also on a device that computes in 16 bits. A plugin loses the mark of a division. All divisors are positive."""
    for node in steps.get_ordered_ops():
        if node.get_type_name() == "Divide" and node.get_element_type().is_real():
            dividend, divisor = node.input_values()
            inverse = op.power(divisor, np.float32(-1))
            inverse = op.maximum(inverse, np.float32(0))  # or the plugin would see the division again
            node.output(0).replace(op.multiply(dividend, inverse).output(0))
    for number, node in enumerate(steps.get_ordered_ops()):
        node.set_friendly_name(f"{PIXEL_NODES}{node.get_type_name()}_{number}")
        node.get_rt_info()["precise_0"] = ""
        for output in node.outputs():
            output.get_tensor().set_names(set())


def _joined(steps: Any, front: _Front, encoder: Any) -> Any:
    _keep_in_f32(steps)
    ports = []
    for parameter, (name, example) in zip(steps.get_parameters(), front.examples.items(), strict=True):
        if example.ndim:
            ports.append(named(parameter, name))
        else:  # as an attribute, a limit can be changed in the XML alone
            limit = op.clamp(op.constant(np.int64(0)), int(example), int(example), name=name)
            parameter.output(0).replace(limit.output(0))
    for parameter, result in zip(encoder.get_parameters(), steps.get_results(), strict=True):
        for reader in parameter.output(0).get_target_inputs():
            reader.replace_source_output(result.input_value(0))
    graph = openvino.Model(encoder.get_results(), ports, "vision")
    graph.validate_nodes_and_infer_types()
    graph.output(0).get_tensor().set_names({"last_hidden_state"})
    return graph


def cells_graph(carried: Carried) -> Any:
    """It only drops the second copy of the image. The encoder needs the grid, which only the next graph gets."""
    cutting = carried.cutting
    assert isinstance(cutting, WithinArea)
    shape = [3, carried.carrier.frames, cutting.step**2]
    squares = named(op.parameter([-1, math.prod(shape)], np.float32), "hidden_states")
    first = op.gather(op.reshape(squares, np.array([0, *shape]), True), np.int64(0), np.int64(2))
    flat = op.reshape(first, np.array([0, 3 * cutting.step**2]), True)
    return openvino.Model([named(flat, "last_hidden_state")], [squares], "cells")
