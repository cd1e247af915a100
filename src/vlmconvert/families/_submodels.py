"""The submodels that most families share."""

from dataclasses import replace

import numpy as np

from vlmconvert.families._encoder import Array, LanguageStep
from vlmconvert.families._facts import Family, Port, Role, Submodel
from vlmconvert.kinds import BOOLEAN, F32, I32, I64

FLOAT = (F32,)
INTEGER = (I64,)
MASK = (BOOLEAN, F32)


def _embeddings(step: LanguageStep) -> Array:
    return step.rows[None]


def _attention_mask(step: LanguageStep) -> Array:
    return step.mask[None].astype(np.int64)


def _one_beam(step: LanguageStep) -> Array:
    return np.zeros(1, np.int32)


def _positions(step: LanguageStep) -> Array:
    return step.positions.astype(np.int64)


POSITIONS = Port("position_ids", INTEGER, 2, feed=_positions)
PIXELS = Port("pixel_values", FLOAT, 4)
TEXT_EMBEDDINGS = Submodel(
    Role.TEXT_EMBEDDINGS.value,
    r"(^|\.)(embed_tokens|tok_embeddings)\.weight$",
    (Port("", INTEGER, 2),),
    3,
    is_table=True,
)
SIGLIP_TENSORS = ("patch_embedding.bias", "post_layernorm.weight")
ANY_VISION = r"vision|visual|(^|\.)(vpm|mlp1|connector)\.|projector|image_newline"
UNKNOWN_LANGUAGE = Submodel(Role.LANGUAGE.value, "", None, 3, output_name="logits")
UNKNOWN_VISION = Submodel(Role.VISION.value, ANY_VISION)


def language(*extra_inputs: Port, positions: Port = POSITIONS) -> Submodel:
    inputs = (
        Port("inputs_embeds", FLOAT, 3, feed=_embeddings),
        Port("attention_mask", INTEGER, 2, feed=_attention_mask),
        Port("beam_idx", (I32,), 1, feed=_one_beam),
    )
    return replace(UNKNOWN_LANGUAGE, inputs=(*inputs, positions, *extra_inputs))


def vision(
    *inputs: Port, tensors: str = ANY_VISION, output_rank: int | None = 3, feeds: tuple[str, str] | None = None
) -> Submodel:
    return Submodel(Role.VISION.value, tensors, inputs or (PIXELS,), output_rank, feeds=feeds, image_axes=4)


PLAIN = (language(), TEXT_EMBEDDINGS, vision())


def general_family(model_type: str) -> Family:
    submodels = (UNKNOWN_LANGUAGE, TEXT_EMBEDDINGS, UNKNOWN_VISION)
    return Family(model_type, model_type, submodels, image_rows_from=None, every_layer_has_kv=False, known=False)
