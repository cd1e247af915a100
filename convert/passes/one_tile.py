"""Make the inputs of a vision graph constants, but for the pixels. GenAI's code for LLaVA feeds nothing else."""

from typing import Any

from vlmconvert.families import Role

from .editing import feed_constant
from .model import Pass, Subject


def fixed_inputs(subject: Subject) -> dict[str, Any] | None:
    relabel = subject.family.relabel
    if relabel is None:
        return None
    return {name: values.tolist() for name, values in relabel.fixed_inputs(subject.settings).items()}


def freeze(model: Any, values: dict[str, Any]) -> bool:
    frozen = [node for node in model.get_parameters() if node.get_friendly_name() in values]
    for node in frozen:
        feed_constant(node, node.get_friendly_name(), values[node.get_friendly_name()])
        model.remove_parameter(node)
    return bool(frozen)


ONE_TILE = Pass(
    name="one_tile",
    purpose="GenAI can feed the vision graph one tile",
    submodels=(Role.VISION,),
    settings_for=fixed_inputs,
    edit=freeze,
    removed_inputs=("patch_attention_mask", "patch_position_ids"),
    instead_of_off="Set target.runtime: optimum.",
)
