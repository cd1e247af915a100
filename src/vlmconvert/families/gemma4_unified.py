"""Gemma 4 without a separate vision encoder or per-layer embeddings."""

from dataclasses import replace
from functools import partial

from vlmconvert.families import gemma4
from vlmconvert.families._facts import Window

FAMILY = replace(
    gemma4.FAMILY,
    model_type="gemma4_unified",
    title="Gemma 4 unified",
    submodels=gemma4.FAMILY.submodels[:3],
    transformers=Window("5.10", "5.10.99", pin="5.10.2"),
    genai_since="2026.3",
    imaging=replace(gemma4.IMAGING, layout=partial(gemma4.layout, merged=True)),
)
