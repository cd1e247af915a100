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
from vlmconvert.families._generic_family import GENERIC_TRANSFORMERS as GENERIC_TRANSFORMERS
from vlmconvert.families._generic_family import PIXEL_NODES as PIXEL_NODES
from vlmconvert.families._generic_family import carrier_settings as carrier_settings
from vlmconvert.families._generic_family import generic_family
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
from vlmconvert.families.generic.carried import CARRIED as CARRIED
from vlmconvert.families.generic.carried import CUTTINGS as CUTTINGS
from vlmconvert.families.generic.carried import IMAGE_LIMITS as IMAGE_LIMITS
from vlmconvert.families.generic.carried import Carried as Carried
from vlmconvert.families.generic.carried import Frame as Frame
from vlmconvert.families.generic.carried import Packing as Packing
from vlmconvert.families.generic.carried import carried_from as carried_from
from vlmconvert.families.generic.cutting import Limits as Limits
from vlmconvert.families.generic.cutting import Place as Place
from vlmconvert.families.generic.cutting import Steps as Steps
from vlmconvert.families.generic.cutting import View as View


@functools.cache
def all_families() -> dict[str, Family]:
    modules = (module.name for module in pkgutil.iter_modules(__path__) if not module.ispkg)
    names = [name for name in modules if not name.startswith("_")]
    found: list[Family] = [importlib.import_module(f"{__name__}.{name}").FAMILY for name in sorted(names)]
    return {family.model_type: family for family in found}


def family_of(model_type: str) -> Family:
    """The family's facts, or for an unknown one the facts that hold for every VLM."""
    return all_families().get(model_type) or general_family(model_type)


def family_with(carried: Carried) -> Family:
    return generic_family(carried, all_families().get(carried.model_type))


def relabelled_family(config: Values) -> Family | None:
    """The true family, in its form for GenAI, if config.json calls it by another name. Raises UnusableValue."""
    if config.get(CARRIED) is not None:
        return family_with(carried_from(config.get(CARRIED)))
    family = all_families().get(str(config.get(RELABELLED_FROM)))
    return family.older_form if family and config.get("model_type") == LABEL else None
