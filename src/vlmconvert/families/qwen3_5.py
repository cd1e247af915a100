"""Qwen3.5: Qwen3-VL's vision before a language model that mixes linear and full attention."""

from dataclasses import replace

import numpy as np

from vlmconvert.families import qwen2_vl, qwen3_vl
from vlmconvert.families._encoder import Array, Encoded
from vlmconvert.families._facts import Submodel, Window
from vlmconvert.families._submodels import TEXT_EMBEDDINGS, language
from vlmconvert.kinds import Correction


def _with_text_first(is_image: Array, images: list[Encoded]) -> Array:
    return np.concatenate([np.arange(len(is_image))[None], qwen3_vl.ENCODER.positions(is_image, images)])


POSITIONS = replace(qwen2_vl.POSITIONS, leading=4)
# Static graphs expose a KV cache, and the linear layers keep another state.
ENCODER = replace(qwen3_vl.ENCODER, positions=_with_text_first, can_be_static=False)
DRAFT_HEAD = Submodel(
    "mtp",
    r"^mtp\.",
    weightless_nodes=r"rotary_emb/aten::matmul",
    required=False,
    switched_off_by="mtp_num_hidden_layers",
)
"""For speculative decoding. transformers drops it on loading, so no fine-tune has one."""

FAMILY = replace(
    qwen3_vl.FAMILY,
    model_type="qwen3_5",
    title="Qwen3.5",
    genai_template_edits=((r"\b([\w.]+)\s+is\s+undefined", r"not \1 is defined"),),
    submodels=(
        language(positions=POSITIONS),
        TEXT_EMBEDDINGS,
        *qwen3_vl.VISION,
        DRAFT_HEAD,
    ),
    transformers=Window("5.2.0", "5.2.99", pin="5.2.0"),
    genai_since="2026.2",
    every_layer_has_kv=False,
    decoder=None,
    corrections=(Correction.LEARNED_POSITIONS,),
    imaging=replace(qwen3_vl.IMAGING, encoder=ENCODER),
)
