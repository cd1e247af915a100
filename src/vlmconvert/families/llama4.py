"""Llama 4."""

from vlmconvert.families._facts import Family, Window
from vlmconvert.families._submodels import TEXT_EMBEDDINGS, language, vision

FAMILY = Family(
    "llama4",
    "Llama 4",
    (language(), TEXT_EMBEDDINGS, vision(output_rank=None)),
    transformers=Window(highest="4.57.6"),
    generic_form="on request",
    has_regular_layers=False,
    evidence="random weights",
)
