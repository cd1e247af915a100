"""nanoLLaVA."""

from dataclasses import replace

from vlmconvert.families._facts import Family, Window
from vlmconvert.families._submodels import PIXELS, TEXT_EMBEDDINGS, language, vision

FAMILY = Family(
    "llava-qwen2",
    "nanoLLaVA",
    (language(), TEXT_EMBEDDINGS, vision(replace(PIXELS, name=""))),
    transformers=Window("4.51.0", "4.53.3", pin="4.53.3"),
    remote_code=True,
    genai_since="2025.4",
)
