"""Gemma 3n: Gemma 4's per-layer embeddings, with a convolutional encoder."""

from vlmconvert.families import gemma3, gemma4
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
    corrections=gemma3.FAMILY.corrections,
    imaging=Imaging(
        placeholder=_IMAGE,
        row_token=_IMAGE,
        markers={
            "<start_of_image>": ("boi_token_id",),
            _IMAGE: ("image_token_id",),
            "<end_of_image>": ("eoi_token_id",),
        },
        layout=gemma3.layout,
        one_tile=True,
        genai_defaults=(),
    ),
    # OpenVINO folds the encoder's norms into its convolutions.
    computed_tensors=r"vision_tower\.|\.router_norm\.",
    unused_tensors=r"\.self_attn\.(k_proj|v_proj|k_norm)\.",  # in the layers that read another's cache
    unexported_tensors=gemma4.AUDIO,
    has_regular_layers=False,
    tied_by_default=True,
    scales_embeddings=True,
    every_layer_has_kv=False,
    evidence="random weights",
)
