"""Read four rows of positions in either order. The graph wants the text's first, and GenAI may give it last."""

from functools import partial
from typing import Any

from vlmconvert.families import submodels_of
from vlmconvert.kinds import Correction

from .editing import divert, has_node, port
from .model import Pass, if_needed

_NAME = Correction.POSITION_ORDER


def put_text_first(model: Any, _: object) -> bool:
    from openvino import opset13 as op

    if has_node(model, _NAME):
        return False

    def ordered(given: Any) -> Any:
        # An image takes fewer positions than it has tokens, so a token's place in the text is its highest.
        is_text_last = op.greater(op.gather(given, [3], 0), op.gather(given, [0], 0))
        return op.select(is_text_last, op.gather(given, [3, 0, 1, 2], 0), given)

    divert(port(model, "position_ids"), ordered, _NAME)
    return True


POSITION_ORDER = Pass(
    name=_NAME.value,
    purpose="an image's tokens have their right positions in GenAI",
    submodels=submodels_of(_NAME),
    settings_for=partial(if_needed, _NAME),
    edit=put_text_first,
)
