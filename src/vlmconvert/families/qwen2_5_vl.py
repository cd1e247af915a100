"""Qwen2.5-VL: Qwen2-VL with windowed attention in the merger."""

from dataclasses import replace

from vlmconvert.families import qwen2_vl
from vlmconvert.families._facts import Port
from vlmconvert.families._submodels import FLOAT, INTEGER

_MERGER = qwen2_vl.merger(Port("window_attention_mask", FLOAT, 3), Port("window_index", INTEGER, 1))

FAMILY = replace(
    qwen2_vl.FAMILY,
    model_type="qwen2_5_vl",
    title="Qwen2.5-VL",
    submodels=(*qwen2_vl.FAMILY.submodels[:3], _MERGER),
    genai_since="2025.2",
)
