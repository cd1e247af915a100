"""Make a sliding window count tokens, and not slots of the cache.

The NPU's cache has a fixed size, with its empty slots between the past and the new tokens. A window that counts those
hides the start of the prompt.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from vlmconvert.families import submodels_of
from vlmconvert.kinds import Correction
from vlmconvert.modeldir.corrections import sliding_window

from .editing import has_node, port
from .model import Pass, Subject, if_needed

_NAME = Correction.SLIDING_WINDOW
_COMPARISONS = ("Greater", "GreaterEqual", "Less", "LessEqual")


def window_length(subject: Subject) -> int | None:
    chosen: int | None = if_needed(_NAME, subject, sliding_window(subject.family, subject.settings.config))
    return chosen


def skip_empty_slots(model: Any, window: int) -> bool:
    from openvino import opset13 as op

    readers = [] if has_node(model, _NAME) else list(_readers_of_slots(model, window))
    if not readers:
        return False
    is_empty = op.subtract(np.int64(1), port(model, "attention_mask"))
    empty_after = op.subtract(op.reduce_sum(is_empty, [1], True), op.cumsum(is_empty, np.int64(1)))
    in_every_row = op.reduce_min(empty_after, [0], False, name=_NAME)
    for reader in readers:
        slots = reader.get_source_output()
        reader.replace_source_output(op.add(slots, op.convert(in_every_row, slots.get_element_type())).output(0))
    return True


def _readers_of_slots(model: Any, window: int) -> Iterator[Any]:
    """In each comparison such as `query - key >= window` or `key > query - window`, the input that takes `key`."""
    for comparison in (node for node in model.get_ordered_ops() if node.get_type_name() in _COMPARISONS):
        sums = (value.get_node() for value in comparison.input_values())
        nodes = [comparison, *(node for node in sums if node.get_type_name() in ("Add", "Subtract"))]
        inputs = [each for node in nodes for each in node.inputs()]
        if any(_is_about(each.get_source_output().get_node(), window) for each in inputs):
            yield from (each for each in inputs if _is_one_row(each.get_partial_shape()))


def _is_about(node: Any, window: int) -> bool:
    is_number = node.get_type_name() == "Constant" and math.prod(node.shape) == 1
    return is_number and abs(abs(node.data.item()) - window) <= 1


def _is_one_row(shape: Any) -> bool:
    *others, last = list(shape) or [None]
    return bool(others) and last.is_dynamic and all(axis.is_static and axis.get_length() == 1 for axis in others)


SLIDING_WINDOW = Pass(
    name=_NAME.value,
    purpose="a sliding window sees the right tokens on the NPU",
    submodels=submodels_of(_NAME),
    settings_for=window_length,
    edit=skip_empty_slots,
)
