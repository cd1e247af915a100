"""One file for each family, with its facts and its encoder. Every module here that has no leading `_` is one."""

import functools
import importlib
import pkgutil

from vlmconvert.families._corrections import submodels_of as submodels_of
from vlmconvert.families._decoder import Decoder as Decoder
from vlmconvert.families._decoder import Sublayer as Sublayer
from vlmconvert.families._encoder import Array as Array
from vlmconvert.families._encoder import CallGraph as CallGraph
from vlmconvert.families._encoder import Encoded as Encoded
from vlmconvert.families._encoder import LanguageStep as LanguageStep
from vlmconvert.families._facts import Family as Family
from vlmconvert.families._facts import Port as Port
from vlmconvert.families._facts import Role as Role
from vlmconvert.families._facts import Submodel as Submodel
from vlmconvert.families._imaging import ROW as ROW
from vlmconvert.families._imaging import Claim as Claim
from vlmconvert.families._imaging import ImageLayout as ImageLayout
from vlmconvert.families._imaging import Imaging as Imaging
from vlmconvert.families._imaging import Measure as Measure
from vlmconvert.families._imaging import PixelGrid as PixelGrid
from vlmconvert.families._relabel import LABEL as LABEL
from vlmconvert.families._relabel import RELABELLED_FROM as RELABELLED_FROM
from vlmconvert.families._relabel import Relabel as Relabel
from vlmconvert.families._settings import GENAI_LAYOUT as GENAI_LAYOUT
from vlmconvert.families._settings import Settings as Settings
from vlmconvert.families._settings import UnusableValue as UnusableValue
from vlmconvert.families._settings import Values as Values
from vlmconvert.families._size import Size as Size
from vlmconvert.families._submodels import general_family
from vlmconvert.families._tensor_names import TRAINER_WRAPPERS as TRAINER_WRAPPERS
from vlmconvert.families._tensor_names import plain_name as plain_name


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
