"""Qwen2.5-VL: Qwen2-VL with windowed attention in the merger."""

import math
from dataclasses import replace

from vlmconvert.families import qwen2_vl
from vlmconvert.families._facts import Port
from vlmconvert.families._imaging import ImageLayout, Size
from vlmconvert.families._settings import Settings
from vlmconvert.families._submodels import FLOAT, INTEGER

_MERGER = qwen2_vl.merger(Port("window_attention_mask", FLOAT, 3), Port("window_index", INTEGER, 1))


def layout(settings: Settings, size: Size, index: int) -> ImageLayout:
    # Runtimes divide by the number of rows along a window.
    settings.config.count("vision_config.window_size", 112, least=math.prod(qwen2_vl.patch_and_merge(settings)))
    return qwen2_vl.layout(settings, size, index)


FAMILY = replace(
    qwen2_vl.FAMILY,
    model_type="qwen2_5_vl",
    title="Qwen2.5-VL",
    submodels=(*qwen2_vl.FAMILY.submodels[:3], _MERGER),
    imaging=replace(qwen2_vl.IMAGING, layout=layout),
    genai_since="2025.2",
)
