"""Mistral 3."""

from vlmconvert.families._facts import Family, Submodel, Window
from vlmconvert.families._imaging import Imaging
from vlmconvert.families._submodels import TEXT_EMBEDDINGS, language, vision
from vlmconvert.kinds import Correction

FAMILY = Family(
    "mistral3",
    "Mistral 3",
    (
        language(),
        TEXT_EMBEDDINGS,
        vision(tensors=r"vision_tower\.", output_rank=None),
        Submodel("multi_modal_projector", r"multi_modal_projector\."),
    ),
    transformers=Window("4.50.0"),
    imaging=Imaging(
        "[IMG]", "[IMG]", {"[IMG]": ("image_token_index", "image_token_id")}, other_marks=("[IMG_BREAK]", "[IMG_END]")
    ),
    corrections=(Correction.SEVERAL_IMAGES,),
    generic_form="on request",
    other_types={"LightOnOCRForConditionalGeneration": "lighton_ocr"},
    image_rows_from="multi_modal_projector",
    needed_tensors=("patch_conv.weight", "ln_pre.weight", "linear_1.weight", "merging_layer.weight"),
    tied_by_default=True,
    evidence="random weights",
)
