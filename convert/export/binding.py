"""Save a graph that was traced with stand-ins as a skeleton, which names the tensor behind each weight."""

from pathlib import Path
from typing import Any

import numpy as np

from vlmconvert.core.repository import read_range
from vlmconvert.core.wording import shortened
from vlmconvert.families import PIXEL_NODES
from vlmconvert.kinds import FLOATS, NumberType

from ..skeleton.model import Skeleton, Unstreamable
from .fingerprints import may_depend_on_weights
from .stand_ins import StandIns


def save_skeleton(model: Any, stand_ins: StandIns, xml: Path) -> Skeleton:
    """Its bindings are still to be saved. Raises Unstreamable."""
    from ..skeleton.hollow import constants_of, save_hollow

    weights = []
    for constant in constants_of(model):
        element_type = NumberType.from_ir(constant.get_element_type().get_type_name())
        is_of_pixels = constant.get_friendly_name().startswith(PIXEL_NODES)  # those are traced without the model
        if element_type not in FLOATS or not constant.get_byte_size() or is_of_pixels:
            continue
        stored = constant.data.reshape(-1).view(element_type.storage)
        if binding := stand_ins.bind(stored, element_type):
            weights.append((constant, binding))
        elif stand_ins.is_computed(stored, element_type):
            raise Unstreamable(f"the constant {shortened(constant.get_friendly_name())!r} is computed from weights")
    skeleton = save_hollow(model, weights, xml)
    for slot in skeleton.slots():  # the bodies of loops, which the walk above does not enter
        if slot.is_in_loop and slot.type in FLOATS:
            stored = np.frombuffer(read_range(skeleton.literals, slot.offset, slot.size), slot.type.storage)
            if len(stored) and may_depend_on_weights(stored, slot.type):
                raise Unstreamable(f"the constant {shortened(slot.name)!r} in a loop depends on weights")
    return skeleton
