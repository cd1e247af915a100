"""A draft head for speculative decoding is built if the recipe names it, and no sample of ours runs it."""

from dataclasses import replace

from vlmconvert.families import Submodel
from vlmconvert.kinds import AUTO

from ..recipe.model import SubmodelSettings
from ..source.model import Source
from .compression import METHODS
from .verdicts import Verdicts

_NEED_SAMPLES = (*METHODS, "sensitivity", "layerwise", "activations")


def is_kept(head: Submodel, source: Source, verdicts: Verdicts, *, is_stored: bool) -> bool:
    key = f"submodels.{head.name}"
    if head.name not in verdicts.recipe.submodels:
        if is_stored:
            verdicts.note(f"The draft head for speculative decoding is left out. `{key}.weights: int8` keeps it.")
        return False
    if not is_stored:
        verdicts.note(f"{key} has no effect, since the checkpoint has no draft head. transformers does not save it.")
        return False
    layers = (source.config.get("text_config") or source.config).get(head.switched_off_by, 0)
    if layers != 1:
        verdicts.note(
            f"{key} has no effect. optimum-intel exports a draft head of one layer, "
            f"and {head.switched_off_by} in config.json is {layers!r}."
        )
        return False
    verdicts.note("No check runs the draft head. The language model verifies each token that it proposes.")
    return True


def usable_settings(stated: SubmodelSettings, key: str, verdicts: Verdicts) -> SubmodelSettings:
    unusable = stated.switched_on((*_NEED_SAMPLES, "static"))
    for setting in unusable:
        verdicts.note(f"{key}.{setting} has no effect on a draft head.")
    if stated.weights == AUTO:
        verdicts.note(f"{key}.weights is int8, since `auto` cannot measure a draft head.")
        unusable.append("weights")
    return replace(stated.without(unusable), static=False)
