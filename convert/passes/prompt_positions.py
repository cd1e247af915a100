"""Put each new token at the place that the attention mask gives it.

Without paged attention, GenAI numbers Gemma 3's prompt from 1 and its answer from 0. And the exporter sets the types of
a later turn's tokens at the start of the conversation.
"""

from typing import Any

import numpy as np

from vlmconvert.families import submodels_of
from vlmconvert.kinds import Correction

from .editing import divert, has_node, port
from .model import Pass, Subject, if_needed

_NAME = Correction.PROMPT_POSITIONS
_USUAL_CONTEXT = 131072


def context_length(subject: Subject) -> int | None:
    config = subject.settings.config
    length = config.count(subject.family.text_key(config, "max_position_embeddings"), _USUAL_CONTEXT)
    chosen: int | None = if_needed(_NAME, subject, length)
    return chosen


def follow_the_mask(model: Any, context: int) -> bool:
    from openvino import opset13 as op

    if has_node(model, _NAME):
        return False

    def shifted(given: Any) -> Any:
        newest = op.subtract(op.reduce_sum(port(model, "attention_mask"), [1], True), np.int64(1))
        surplus = op.subtract(op.reduce_max(given, [1], True), newest)
        return _dropped_by_paging(op.maximum(op.subtract(given, surplus), np.int64(0)), given, context)

    divert(port(model, "position_ids"), shifted, _NAME)
    _pad_types_on_the_left(model)
    return True


def _dropped_by_paging(positions: Any, given: Any, context: int) -> Any:
    """Paged attention has no mask, and its positions are right.

    Its rewrite knows the form of OPT's learned positions, `lookup + lookup(x + c)`, and puts `position_ids` in the
    place of `x`. Both tables here leave the value as it is.
    """
    from openvino import opset13 as op

    index = op.convert(op.add(positions, np.int64(0)), "i32")
    itself = op.gather(np.arange(context + 2, dtype=np.int32), index, 0)
    zero = op.gather(np.zeros(2, np.int32), op.convert(op.minimum(given, np.int64(1)), "i32"), 0)
    return op.convert(op.add(zero, itself), "i64")


def _pad_types_on_the_left(model: Any) -> None:
    types = [each for each in model.inputs if "token_type_ids" in each.names]
    readers = [reader.get_node() for each in types for reader in each.get_target_inputs()]
    for pad in (node for node in readers if node.get_type_name() == "Pad"):
        before = pad.input_value(1)
        pad.input(1).replace_source_output(pad.input_value(2))
        pad.input(2).replace_source_output(before)


PROMPT_POSITIONS = Pass(
    name=_NAME.value,
    purpose="each token has its right position without paged attention",
    submodels=submodels_of(_NAME),
    settings_for=context_length,
    edit=follow_the_mask,
)
