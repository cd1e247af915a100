"""Make it harmless that an image's learned positions are added to its patches more than once.

GenAI keeps the patches of a chat's image, and adds the positions to that same tensor again in each turn. So the patches
and the positions travel in channels of their own, beside one that counts the additions, and the merger divides by it.
"""

from functools import partial
from typing import Any

import numpy as np

from vlmconvert.families import submodels_of
from vlmconvert.kinds import Correction

from .editing import divert, has_node, port
from .model import Pass, if_needed

_NAME = Correction.LEARNED_POSITIONS


def keep_apart(model: Any, _: object) -> bool:
    if has_node(model, _NAME):
        return False
    if len(model.inputs) > 1:
        _join(model)
    else:
        _widen(model, is_table=model.input(0).element_type.is_integral())
    return True


def _widen(model: Any, *, is_table: bool) -> None:
    """The patches become `[patches, 0, 0]`, and the positions `[0, positions, 1]`."""
    from openvino import opset13 as op

    result = model.get_results()[0]
    rows = result.input_value(0)
    names = rows.get_names()
    *others, width = rows.get_partial_shape()

    def padded(values: Any, before: int, after: int, fill: int) -> Any:
        lengths = (np.array([0] * len(others) + [count], np.int64) for count in (before, after))
        return op.pad(values, *lengths, "constant", op.constant(fill, rows.get_element_type()))

    if is_table:
        wide = padded(padded(rows, width.get_length(), 0, 0), 0, 1, 1)
    else:
        wide = padded(rows, 0, width.get_length() + 1, 0)
    wide.set_friendly_name(_NAME)
    rows.get_tensor().set_names(set())
    result.input(0).replace_source_output(wide.output(0))
    wide.output(0).get_tensor().set_names(names)


def _join(model: Any) -> None:
    from openvino import Dimension, PartialShape
    from openvino import opset13 as op

    wide = port(model, "hidden_states")
    count, width = wide.get_partial_shape()
    if width.is_static:
        wide.get_node().set_partial_shape(PartialShape([count, Dimension(2 * width.get_length() + 1)]))
        wide.get_node().validate_and_infer_types()

    def summed(given: Any) -> Any:
        both, additions = op.variadic_split(given, 1, [-1, 1]).outputs()
        patches, positions = op.split(both, 1, 2).outputs()
        return op.add(patches, op.divide(positions, additions))

    divert(wide, summed, _NAME)


LEARNED_POSITIONS = Pass(
    name=_NAME.value,
    purpose="an image stays the same in the later turns of a chat",
    submodels=submodels_of(_NAME),
    settings_for=partial(if_needed, _NAME),
    edit=keep_apart,
)
