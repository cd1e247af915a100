"""Attend within each window, where the export attends over all patches and masks what lies outside the window."""

from typing import Any

import numpy as np

from vlmconvert.families.qwen2_vl import WINDOW_MASK
from vlmconvert.kinds import Device, Speedup

from .bounds import END, bounds_name, mask_name, take_bounds
from .editing import counting, has_node, node_named, places_of, take_over
from .model import ENCODER, Pass, Subject

_NAME = Speedup.WINDOW_ATTENTION


def has_windows(subject: Subject) -> tuple[()] | None:
    """Other devices keep the mask: the GPU plugin has a kernel that it finds by it, and the NPU needs fixed shapes."""
    ports = (port.name for submodel in subject.family.submodels for port in submodel.inputs or ())
    return () if WINDOW_MASK in ports and subject.target.device == Device.CPU else None


def attend_by_window(model: Any, _: object) -> bool:
    from openvino import opset13 as op

    take_bounds(model)
    if not has_node(model, mask_name(WINDOW_MASK)):
        return False
    bounds = node_named(model, bounds_name(WINDOW_MASK))
    starts = op.slice(bounds, [0], [-1], [1])
    ends = op.slice(bounds, [1], END, [1])
    width = op.reduce_max(op.subtract(ends, starts), [0], True)

    # A line for each window. Those at an image's edge are shorter, and are filled up with a patch that none may see.
    table = op.add(op.unsqueeze(starts, 1), op.unsqueeze(counting(width), 0))
    is_real = op.less(table, op.unsqueeze(ends, 1))
    table = op.select(is_real, table, np.int64(0), name=_NAME)
    mask = op.unsqueeze(op.select(is_real, np.float32(0), np.float32(-np.inf)), [1, 2])
    back = places_of(op.reshape(is_real, [-1], False))

    for reader in node_named(model, mask_name(WINDOW_MASK)).output(0).get_target_inputs():
        attention = reader.get_node()
        query, key, value, _, *scale = attention.input_values()
        windows = (_swapped(op.gather(op.squeeze(_swapped(each), 0), table, 0)) for each in (query, key, value))
        mixed = op.scaled_dot_product_attention(*windows, op.convert_like(mask, query), *scale)
        _, heads, _, channels = attention.get_output_partial_shape(0)
        rows = op.reshape(_swapped(mixed), [-1, heads.get_length(), channels.get_length()], False)
        take_over(attention.output(0), _swapped(op.unsqueeze(op.gather(rows, back, 0), 0)).output(0))
    return True


def _swapped(states: Any) -> Any:
    """Between heads first and patches first. This undoes the export's own swap, and the plugin drops both."""
    from openvino import opset13 as op

    return op.transpose(states, [0, 2, 1, 3])


WINDOW_ATTENTION = Pass(
    name=_NAME.value,
    purpose="the encoder attends only within its windows",
    submodels=(ENCODER,),
    settings_for=has_windows,
    edit=attend_by_window,
)
