"""Phi-4-multimodal, in its makers' code. The audio submodels are not needed for images."""

from vlmconvert.families import idefics3, phi3_v
from vlmconvert.families._facts import Family, Submodel
from vlmconvert.families._imaging import Imaging
from vlmconvert.families._submodels import TEXT_EMBEDDINGS, language, vision

_AUDIO = {
    "audio_embeddings": r"encoder\.encoder_embedding\.",
    "audio_forward_embeddings": r"audio_embed\.encoder\.embed\.",
    "audio_vision_projection": r"audio_projection\.vision\.|proj_for_vision_speech\.",
    "audio_speech_projection": r"audio_projection\.speech\.|proj_for_speech\.",
    "audio_encoder": r"audio_embed\.",
}

FAMILY = Family(
    "phi4mm",
    "Phi-4-multimodal",
    (
        language(),
        TEXT_EMBEDDINGS,
        vision(*idefics3.TILE_INPUTS, tensors=r"image_embed\.(?!img_projection)"),
        Submodel("vision_projection", r"image_embed\.img_projection"),
        *(Submodel(name, tensors, required=False) for name, tensors in _AUDIO.items()),
    ),
    transformers=phi3_v.FAMILY.transformers,
    remote_code=True,
    packages=("accelerate==1.16.0", "backoff==2.2.1", "peft==0.17.1"),
    genai_since="2025.2",
    always_adds_start=True,
    imaging=Imaging("<|image_{number}|>", None, {}, genai_suffix="\n", genai_defaults=()),
    image_rows_from="vision_projection",
    learned_values=(("sub_GN", 1152), ("glb_GN", 1152)),
)
