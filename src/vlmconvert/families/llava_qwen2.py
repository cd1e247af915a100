"""nanoLLaVA."""

from dataclasses import replace

from vlmconvert.families._facts import Family, Window
from vlmconvert.families._submodels import PIXELS, TEXT_EMBEDDINGS, language, vision

_SIGLIP = {
    "image_processor_type": "SiglipImageProcessor",
    "size": {"height": 384, "width": 384},
    "image_mean": [0.5] * 3,
    "image_std": [0.5] * 3,
}

FAMILY = Family(
    "llava-qwen2",
    "nanoLLaVA",
    (language(), TEXT_EMBEDDINGS, vision(replace(PIXELS, name=""))),
    transformers=Window("4.51.0", "4.53.3", pin="4.53.3"),
    remote_code=True,
    genai_since="2025.4",
    default_preprocessor=_SIGLIP,
    pads_to_square=True,
    unused_tensors=r"vision_tower\..*post_layernorm\.",
    evidence="stand-in",
)
