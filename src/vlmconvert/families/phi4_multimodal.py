"""Phi-4-multimodal in transformers' own classes, which GenAI does not know by this name."""

from dataclasses import replace

from vlmconvert.families import phi4mm

FAMILY = replace(
    phi4mm.FAMILY,
    model_type="phi4_multimodal",
    title="Phi-4-multimodal (transformers' classes)",
    remote_code=False,
    packages=(),
    genai_since=None,
    imaging=None,
    why_not_built="optimum-intel reads settings and layers that only the makers' code has",
)
