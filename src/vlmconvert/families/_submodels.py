"""The submodels that most families share."""

from vlmconvert.families._facts import Family, Port, Submodel
from vlmconvert.kinds import BOOLEAN, F32, I32, I64

FLOAT = (F32,)
INTEGER = (I64,)
MASK = (BOOLEAN, F32)

POSITIONS = Port("position_ids", INTEGER, 2)
PIXELS = Port("pixel_values", FLOAT, 4)
TEXT_EMBEDDINGS = Submodel(
    "text_embeddings", r"(^|\.)(embed_tokens|tok_embeddings)\.weight$", (Port("", INTEGER, 2),), 3, is_table=True
)
SIGLIP_TENSORS = ("patch_embedding.bias", "post_layernorm.weight")
ANY_VISION = r"vision|visual|(^|\.)(vpm|mlp1|connector)\.|projector|image_newline"


def language(*extra_inputs: Port, positions: Port = POSITIONS) -> Submodel:
    inputs = (Port("inputs_embeds", FLOAT, 3), Port("attention_mask", INTEGER, 2), Port("beam_idx", (I32,), 1))
    return Submodel("language", "", (*inputs, positions, *extra_inputs), 3)


def vision(*inputs: Port, tensors: str = ANY_VISION, output_rank: int | None = 3) -> Submodel:
    return Submodel("vision_embeddings", tensors, inputs or (PIXELS,), output_rank)


PLAIN = (language(), TEXT_EMBEDDINGS, vision())
UNKNOWN_LANGUAGE = Submodel("language", "", None, 3)
UNKNOWN_VISION = Submodel("vision_embeddings", ANY_VISION)


def general_family(model_type: str) -> Family:
    submodels = (UNKNOWN_LANGUAGE, TEXT_EMBEDDINGS, UNKNOWN_VISION)
    return Family(model_type, model_type, submodels, image_rows_from=None, every_layer_has_kv=False, known=False)
