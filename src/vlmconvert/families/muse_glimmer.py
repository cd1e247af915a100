"""Muse Glimmer."""

from vlmconvert.families._facts import Family, Port, Window
from vlmconvert.families._submodels import FLOAT, INTEGER, TEXT_EMBEDDINGS, UNKNOWN_LANGUAGE, vision

_VISION = vision(Port("pixel_values", FLOAT, None), Port("image_grid_thw", INTEGER, 2), output_rank=None)

FAMILY = Family(
    "muse_glimmer",
    "Muse Glimmer",
    (UNKNOWN_LANGUAGE, TEXT_EMBEDDINGS, _VISION),
    transformers=Window("5.15.0", pin="5.15.0"),
    genai_since="2026.4",
)
