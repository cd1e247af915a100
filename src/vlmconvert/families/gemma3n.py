"""Gemma 3n: Gemma 4's per-layer embeddings, with a convolutional encoder."""

from vlmconvert.families import gemma4
from vlmconvert.families._facts import Family, Window
from vlmconvert.families._imaging import Imaging
from vlmconvert.families._submodels import TEXT_EMBEDDINGS, vision

_IMAGE = "<image_soft_token>"

FAMILY = Family(
    "gemma3n",
    "Gemma 3n",
    (gemma4.LANGUAGE, TEXT_EMBEDDINGS, vision(), gemma4.PER_LAYER),
    transformers=Window("5.0", pin="5.5.4"),
    packages=("timm==1.0.32",),
    genai_since="2026.3",
    genai_on_npu=False,
    imaging=Imaging(_IMAGE, _IMAGE, {_IMAGE: ("image_token_id",)}, genai_defaults=()),
    tied_by_default=True,
    scales_embeddings=True,
    every_layer_has_kv=False,
)
