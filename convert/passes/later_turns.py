"""Make GenAI read the whole conversation again in each turn, where it runs without paged attention.

It numbers a later turn of Qwen-VL like plain text that follows plain text, so the positions of images are lost. For a
model with a recurrent state it starts anew instead. So the graph gets such a state, which nothing reads.
"""

from functools import partial
from typing import Any

import numpy as np

from vlmconvert.families import submodels_of
from vlmconvert.kinds import Correction

from .editing import has_node, port
from .model import Pass, if_needed

_NAME = Correction.LATER_TURNS
_AS_A_CONVOLUTION = "cache_params.past.conv.0cache_params.present.conv.0"
"""The NPU plugin makes only those states static whose names it knows."""


def add_idle_state(model: Any, _: object) -> bool:
    from openvino import PartialShape, Type
    from openvino import opset13 as op
    from openvino.op.util import Variable, VariableInfo

    if has_node(model, _NAME) or not model.get_variables():  # a static graph has no state
        return False
    info = VariableInfo()
    info.data_shape = PartialShape([-1, 1, 1])
    info.data_type = Type.f32
    info.variable_id = _AS_A_CONVOLUTION
    variable = Variable(info)
    batch = op.gather(op.shape_of(port(model, "inputs_embeds")), [0], 0)
    start = op.broadcast(np.float32(0), op.concat([batch, np.array([1, 1])], 0))
    state = op.read_value(start, variable, name=_NAME)
    model.add_variables([variable])
    # The CPU plugin fails on a state that is stored just as it is read.
    model.add_sinks([op.assign(op.negative(state), variable)])
    return True


LATER_TURNS = Pass(
    name=_NAME.value,
    purpose="later turns of a chat have their right positions without paged attention",
    submodels=submodels_of(_NAME),
    settings_for=partial(if_needed, _NAME),
    edit=add_idle_state,
)
