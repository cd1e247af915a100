"""Qwen3-Omni. The audio and speech submodels are not needed for images."""

from dataclasses import replace

from vlmconvert.families import qwen2_vl, qwen3_vl
from vlmconvert.families._facts import Family, Submodel, Window
from vlmconvert.families._imaging import Imaging
from vlmconvert.families._submodels import TEXT_EMBEDDINGS, UNKNOWN_LANGUAGE

_IMAGING = Imaging(
    qwen2_vl.IMAGING.placeholder,
    qwen2_vl.IMAGING.row_token,
    {marker: (f"thinker_config.{key}",) for marker, (key,) in qwen2_vl.IMAGING.markers.items()},
    qwen2_vl.layout,
    caps=qwen2_vl.caps,
    repeated_caps=("size",),
    keeps_size=True,
)

FAMILY = Family(
    "qwen3_omni_moe",
    "Qwen3-Omni",
    (
        UNKNOWN_LANGUAGE,
        replace(TEXT_EMBEDDINGS, tensors=r"^thinker\.model\.embed_tokens\."),
        Submodel("vision_embeddings", r"visual\.(?!pos_embed\.)"),
        replace(qwen3_vl.POSITION_TABLE, feeds=None),
        Submodel("audio_encoder", r"audio_tower\.", required=False),
        Submodel("code_predictor", r"^talker\.code_predictor\.", required=False),
        Submodel("talker_text_embeddings", r"^talker\.model\.codec_embedding\.", is_table=True, required=False),
        Submodel("talker_projections", r"^talker\.\w+_projection\.", required=False),
        Submodel("talker", r"^talker\.", ovms_pipeline="OMNI", required=False),
        Submodel("code2wav", r"^code2wav\.", required=False),
    ),
    # With 5.5, optimum-intel feeds the whole prompt again for each token.
    transformers=Window("5.0", pin="5.2.0"),
    genai_since="2026.3",
    runtimes_differ="GenAI 2026.4 and optimum-intel 2.2.0 give an image's tokens other positions than transformers",
    imaging=_IMAGING,
    image_rows_from=None,
    text_sections=("thinker_config.text_config",),
    # The export stacks the predictor's tables and output layers, and the vocoder computes on its weights.
    computed_tensors=r"^code2wav\.|code_predictor\.(lm_head|model\.codec_embedding)\.",
    evidence="random weights",
)
