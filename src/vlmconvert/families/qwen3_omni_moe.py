"""Qwen3-Omni. The audio and speech submodels are not needed for images."""

from dataclasses import replace

from PIL.Image import Image

from vlmconvert.families import qwen2_vl, qwen3_5, qwen3_vl
from vlmconvert.families._encoder import CallGraph, Encoded
from vlmconvert.families._facts import Family, Port, Role, Submodel, Window
from vlmconvert.families._imaging import Imaging
from vlmconvert.families._settings import Settings, Values
from vlmconvert.families._size import Size
from vlmconvert.families._submodels import FLOAT, TEXT_EMBEDDINGS, language
from vlmconvert.kinds import Correction


def _of_the_thinker(settings: Settings) -> Settings:
    return replace(settings, config=Values(settings.config.file, settings.config.get("thinker_config") or {}))


def _encode(run: CallGraph, settings: Settings, image: Image) -> Encoded:
    """As Qwen3-VL, but one graph both embeds and merges the patches."""
    settings = _of_the_thinker(settings)
    cells = qwen2_vl.grid(settings, Size(*image.size))
    inputs = qwen2_vl.patch_inputs(settings, image) | {"pos_embeds": qwen3_vl.learned_positions(run, settings, cells)}
    rows, features = run.all_outputs(Role.VISION, inputs)
    return Encoded(rows, cells, features.swapaxes(0, 1))


def _feature_levels(settings: Settings) -> int:
    return qwen3_vl.ENCODER.feature_levels(_of_the_thinker(settings))


def _optimum_fault(_: Settings) -> str:
    return "optimum-intel numbers an image's tokens like text"


_IMAGING = Imaging(
    qwen2_vl.IMAGING.placeholder,
    qwen2_vl.IMAGING.row_token,
    {marker: (f"thinker_config.{key}",) for marker, (key,) in qwen2_vl.IMAGING.markers.items()},
    qwen2_vl.layout,
    caps=qwen2_vl.caps,
    encoder=replace(qwen3_5.ENCODER, encode=_encode, feature_levels=_feature_levels),
    repeated_caps=("size",),
    pixel_grid=qwen2_vl.pixel_grid,
    keeps_size=True,
)

FAMILY = Family(
    "qwen3_omni_moe",
    "Qwen3-Omni",
    (
        language(*qwen3_vl.DEEPSTACK, positions=qwen3_5.POSITIONS),
        replace(TEXT_EMBEDDINGS, tensors=r"^thinker\.model\.embed_tokens\."),
        Submodel(
            "vision_embeddings", r"visual\.(?!pos_embed\.)", (*qwen2_vl.ENCODER_INPUTS, Port("pos_embeds", FLOAT, 2))
        ),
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
    corrections=(Correction.POSITION_ORDER, Correction.IMAGE_FEATURES, Correction.LATER_TURNS),
    optimum_fault=_optimum_fault,
    answers_alone=True,
    npu_fault="The NPU plugin of OpenVINO 2026.4 fails to load Qwen3-Omni's language model",
    has_auto_class=False,
    imaging=_IMAGING,
    image_rows_from=None,
    text_sections=("thinker_config.text_config",),
    # The export stacks the predictor's tables and output layers, and the vocoder computes on its weights.
    computed_tensors=r"^code2wav\.|code_predictor\.(lm_head|model\.codec_embedding)\.",
    evidence="random weights",
)
