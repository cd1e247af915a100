"""DeepSeek-OCR 2. A second encoder takes the tiles."""

from vlmconvert.families._facts import Family, Submodel, Window
from vlmconvert.families._submodels import PIXELS, TEXT_EMBEDDINGS, language, vision

FAMILY = Family(
    "deepseek_ocr2",
    "DeepSeek-OCR 2",
    (language(), TEXT_EMBEDDINGS, vision(), Submodel("vision_embeddings_tiles", r"(?!)", (PIXELS,))),
    transformers=Window("5.11", pin="5.11.0"),
    genai_since="2026.4",
    learned_values=(("view_separator", None),),
)
