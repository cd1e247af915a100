"""The properties with which a graph is compiled for the NPU.

On a device, the plugin adds defaults of its own for a language model. Without one it does not, so they are stated here.
"""

from vlmconvert.families import Family, Role, Submodel
from vlmconvert.kinds import Npu
from vlmconvert.modeldir.properties import Properties, npu_properties
from vlmconvert.modeldir.target import Target

_HIGHER_PRECISION = "compute-layers-with-higher-precision=Sqrt,Power,ReduceMean,Add_RMSNorm"
_COMPILER_UNPACKS_WEIGHTS = {"NPUW_DQ": "YES", "NPUW_DQ_FULL": "NO", "NPU_COMPILER_DYNAMIC_QUANTIZATION": "YES"}
HOST_UNPACKS_NOTHING = {"NPUW_DCOFF_TYPE": "", "NPUW_DCOFF_SCALE": "NO"}
"""Undoes the defaults that the plugin takes when it finds no device."""
_TILES = {Npu.LUNAR_LAKE: 6, Npu.PANTHER_LAKE: 3}

_LAYER_BY_LAYER: Properties = {
    "NPU_USE_NPUW": "YES",
    "NPUW_DEVICES": "NPU",  # by default, the CPU silently takes what the compiler refuses
    "NPUW_FOLD": "YES",
    "NPUW_FUNCALL_FOR_ALL": "YES",
    **_COMPILER_UNPACKS_WEIGHTS,
}


def static_graph(family: Family, submodel: Submodel) -> Properties:
    """GenAI's settings for the graphs that it makes static: equal layers compile once, and norms keep their precision.

    A graph without such layers compiles whole. The plugin cannot cut up a lookup table.
    """
    properties = {"NPU_COMPILATION_MODE_PARAMS": _HIGHER_PRECISION}
    has_layers = submodel.name in (Role.LANGUAGE, family.vision_attention_in)
    return properties | _LAYER_BY_LAYER if has_layers else properties


def language_model(family: Family, target: Target) -> Properties:
    """What GenAI passes, with the plugin's own properties that the user has stated."""
    stated = {key: value for key, value in npu_properties(target).items() if key.startswith("NPUW_LLM")}
    whole_prompt = {} if family.npu_prefills_in_chunks else {"NPUW_LLM_PREFILL_HINT": "STATIC"}
    return (
        whole_prompt
        | stated
        | {
            "NPU_USE_NPUW": "YES",
            "NPUW_LLM": "YES",
            "NPUW_LLM_BATCH_DIM": 0,
            "NPUW_LLM_SEQ_LEN_DIM": 2,
            "NPUW_LLM_MAX_PROMPT_LEN": target.max_prompt_len,
            "NPUW_LLM_MIN_RESPONSE_LEN": target.min_response_len,
        }
    )


def without_device(properties: Properties, npu: Npu) -> Properties:
    """Add what a device of this generation would supply."""
    properties = properties | {"NPU_PLATFORM": npu.platform, "NPU_COMPILER_TYPE": "PLUGIN"}
    if "NPUW_LLM" not in properties:
        return properties
    properties |= _COMPILER_UNPACKS_WEIGHTS | HOST_UNPACKS_NOTHING | {"NPUW_PMM": "2"}
    if npu in _TILES:
        properties["NPU_TILES"] = _TILES[npu]
    if npu == Npu.LUNAR_LAKE:
        properties["NPU_COMPILATION_MODE_PARAMS"] = f"{_HIGHER_PRECISION} optimization-level=3"
    return properties
