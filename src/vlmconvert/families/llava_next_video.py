"""LLaVA-NeXT-Video. The projector is a submodel of its own, shared by images and frames."""

from dataclasses import replace
from functools import partial

from vlmconvert.families import llava_next
from vlmconvert.families._encoder import Encoder
from vlmconvert.families._facts import Family, Port, Submodel, Window
from vlmconvert.families._imaging import NORMALIZATION
from vlmconvert.families._submodels import FLOAT, TEXT_EMBEDDINGS, language, vision

_FEATURES = (Port("image_features", FLOAT, 3),)
_ENCODER = Encoder(partial(llava_next.encode, projector="multi_modal_projector"), can_be_static=False)

FAMILY = Family(
    "llava_next_video",
    "LLaVA-NeXT-Video",
    (
        language(),
        TEXT_EMBEDDINGS,
        vision(tensors=r"vision_tower\.|image_newline"),
        Submodel("vision_resampler", r"vision_resampler\.", _FEATURES),
        Submodel("multi_modal_projector", r"multi_modal_projector\.", _FEATURES),
    ),
    transformers=Window(highest="4.57.6"),
    genai_since="2025.4",
    always_adds_start=True,
    corrections=llava_next.FAMILY.corrections,
    optimum_fault=llava_next.FAMILY.optimum_fault,
    imaging=replace(llava_next.IMAGING, encoder=_ENCODER, genai_defaults=NORMALIZATION),
    image_rows_from="multi_modal_projector",
    learned_values=llava_next.FAMILY.learned_values,
    unused_tensors=llava_next.FAMILY.unused_tensors,
    has_regular_layers=False,
    evidence="random weights",
)
