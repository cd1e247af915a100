"""Qwen3-Omni. The audio and speech submodels are not needed for images."""

from dataclasses import replace

from vlmconvert.families import qwen3_vl
from vlmconvert.families._facts import Family, Submodel, Window
from vlmconvert.families._submodels import TEXT_EMBEDDINGS, UNKNOWN_LANGUAGE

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
    transformers=Window("5.0", pin="5.5.4"),
    genai_since="2026.3",
    why_not_built="the tests have no small checkpoint of its speech models",
    text_sections=("thinker_config.text_config",),
)
