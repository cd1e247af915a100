"""Give a vision graph the right positions of its patches, whatever a runtime feeds it.

With transformers 4.55 to 4.57, optimum-intel moves each patch of Idefics3 and SmolVLM up and left by one.
"""

from typing import Any

from vlmconvert.families import Role
from vlmconvert.modeldir.patch_positions import BUILT_IN, FED

from .editing import feed_constant, names_of
from .model import Pass, Subject


def right_positions(subject: Subject) -> list[list[int]] | None:
    positions_for = subject.family.patch_positions
    return positions_for(subject.settings).tolist() if positions_for else None


def build_in(model: Any, positions: list[list[int]]) -> bool:
    changed = False
    for node in model.get_ops():
        is_for_another_tile = BUILT_IN in names_of(node) and node.data.tolist() != positions
        if FED in names_of(node) or is_for_another_tile:
            changed |= feed_constant(node, BUILT_IN, positions)
    return changed


PATCH_POSITIONS = Pass(
    name=BUILT_IN,
    purpose="the model sees each patch of an image in its right place",
    submodels=(Role.VISION,),
    settings_for=right_positions,
    edit=build_in,
)
