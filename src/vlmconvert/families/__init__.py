"""One file for each family, with its facts and its encoder. Every module here that has no leading `_` is one."""

import functools
import importlib
import pkgutil

from vlmconvert.families._decoder import Decoder, Sublayer
from vlmconvert.families._encoder import Array, CallGraph, Encoded, Encoder, LanguageStep
from vlmconvert.families._facts import Family, Port, Role, Submodel, Window
from vlmconvert.families._imaging import ROW, Claim, GenAIDefault, ImageLayout, Imaging, Measure
from vlmconvert.families._relabel import LABEL, RELABELLED_FROM, Relabel
from vlmconvert.families._settings import Settings, UnusableValue, Values
from vlmconvert.families._size import Size
from vlmconvert.families._submodels import general_family
from vlmconvert.families._tensor_names import TRAINER_WRAPPERS, plain_name

__all__ = [
    "LABEL",
    "RELABELLED_FROM",
    "ROW",
    "TRAINER_WRAPPERS",
    "Array",
    "CallGraph",
    "Claim",
    "Decoder",
    "Encoded",
    "Encoder",
    "Family",
    "GenAIDefault",
    "ImageLayout",
    "Imaging",
    "LanguageStep",
    "Measure",
    "Port",
    "Relabel",
    "Role",
    "Settings",
    "Size",
    "Sublayer",
    "Submodel",
    "UnusableValue",
    "Values",
    "Window",
    "all_families",
    "family_of",
    "plain_name",
    "relabelled_family",
]


@functools.cache
def all_families() -> dict[str, Family]:
    names = [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]
    found: list[Family] = [importlib.import_module(f"{__name__}.{name}").FAMILY for name in sorted(names)]
    return {family.model_type: family for family in found}


def family_of(model_type: str) -> Family:
    """The family's facts, or for an unknown one the facts that hold for every VLM."""
    return all_families().get(model_type) or general_family(model_type)


def relabelled_family(config: Values) -> Family | None:
    """The true family, in its form for GenAI, if config.json calls it by another name."""
    family = all_families().get(str(config.get(RELABELLED_FROM)))
    return family.genai_form if family and config.get("model_type") == LABEL else None
