"""Attend within each window, where the export attends over all patches and masks what lies outside the window."""

from typing import Any

import numpy as np

from vlmconvert.families.qwen2_vl import WINDOW_MASK
from vlmconvert.kinds import Device, Speedup

from .bounds import END, bounds_name, mask_name, stretches, take_bounds
from .editing import counting, has_node, length_of, node_named, take_over
from .model import Pass, Subject

_NAME = Speedup.WINDOW_ATTENTION
_UNSEEN = np.float32(-1e4)
"""Finite, since older releases of GenAI feed empty windows."""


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
    table = op.add(op.unsqueeze(starts, 1), counting(width))
    is_real = op.less(table, op.unsqueeze(ends, 1))
    table = op.select(is_real, table, np.int64(0), name=_NAME)
    mask = op.unsqueeze(op.select(is_real, np.float32(0), _UNSEEN), [1, 2])
    window = stretches(bounds)
    within = op.subtract(counting(length_of(window)), op.gather(starts, window, 0))
    back = op.add(op.multiply(window, width), within)

    for reader in node_named(model, mask_name(WINDOW_MASK)).output(0).get_target_inputs():
        attention = reader.get_node()
        query, key, value, _, *scale = attention.input_values()
        windows = (op.transpose(op.gather(_swapped(each), table, 0), [0, 2, 1, 3]) for each in (query, key, value))
        mixed = op.scaled_dot_product_attention(*windows, op.convert_like(mask, query), *scale)
        heads, _, channels = attention.get_output_partial_shape(0)
        rows = op.reshape(op.transpose(mixed, [0, 2, 1, 3]), [-1, heads.get_length(), channels.get_length()], False)
        take_over(attention.output(0), _swapped(op.gather(rows, back, 0)).output(0))
    return True


def _swapped(states: Any) -> Any:
    """Between heads first and patches first. This undoes the export's own swap, and the plugin drops both."""
    from openvino import opset13 as op

    return op.transpose(states, [1, 0, 2])


WINDOW_ATTENTION = Pass(
    name=_NAME.value,
    purpose="the encoder attends only within its windows",
    submodels=("merger",),
    settings_for=has_windows,
    edit=attend_by_window,
)
