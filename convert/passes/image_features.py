"""Take the features that Qwen3-VL adds to its first layers in the form that each runtime gives them.

The graph adds the n-th row to the n-th token that `visual_pos_masks` marks. The NPU plugin puts each row at its token's
place and never fills the mask. Without paged attention, GenAI gives text alone a mask of one element.
"""

from functools import partial
from typing import Any

import numpy as np

from vlmconvert.families import submodels_of
from vlmconvert.kinds import Correction

from .editing import divert, has_node, port
from .model import Pass, if_needed

_NAME = Correction.IMAGE_FEATURES


def accept_each_form(model: Any, _: object) -> bool:
    from openvino import opset13 as op

    if has_node(model, _NAME):
        return False
    tokens = op.reduce_prod(op.gather(op.shape_of(port(model, "inputs_embeds")), [0, 1], 0), [0], True)
    # The plugin counts this input's readers to learn the number of levels, so it must get no new one.
    readers = (reader.get_node() for reader in port(model, "deepstack_visual_embeds").get_target_inputs())
    level = min((node for node in readers if node.get_type_name() == "Gather"), key=_level_of)

    def count(marks: Any) -> Any:
        return op.reduce_sum(op.convert(marks, "i32"), [0], True)

    def completed(given: Any) -> Any:
        mask = op.broadcast(op.reshape(given, [-1], False), tokens)
        is_filled = op.greater(op.reduce_max(op.absolute(level), [1], False), np.float32(0))
        has_row_for_each_token = op.equal(op.shape_of(is_filled), tokens)
        mask_is_unset = op.not_equal(count(mask), count(is_filled))
        return op.logical_or(mask, op.logical_and(has_row_for_each_token, mask_is_unset))

    divert(port(model, "visual_pos_masks"), completed, _NAME)
    return True


def _level_of(gather: Any) -> int:
    return int(gather.input_value(1).get_node().data.item())


IMAGE_FEATURES = Pass(
    name=_NAME.value,
    purpose="an image's features reach the first layers on every path",
    submodels=submodels_of(_NAME),
    settings_for=partial(if_needed, _NAME),
    edit=accept_each_form,
)
