"""Gemma 4. Each language layer may get an embedding of its own, and layers may share their cache."""

from vlmconvert.families import gemma3
from vlmconvert.families._facts import Family, Port, Submodel, Window
from vlmconvert.families._imaging import Imaging
from vlmconvert.families._submodels import FLOAT, INTEGER, TEXT_EMBEDDINGS, language, vision

LANGUAGE = language(gemma3.TOKEN_TYPES, Port("per_layer_inputs", FLOAT, 4, optional=True))
VISION = vision(Port("pixel_values", FLOAT, 3), Port("image_position_ids", INTEGER, 3), output_rank=None)
PER_LAYER = Submodel("text_embeddings_per_layer", r"embed_tokens_per_layer\.", (Port("", INTEGER, 2),), is_table=True)

FAMILY = Family(
    "gemma4",
    "Gemma 4",
    (LANGUAGE, TEXT_EMBEDDINGS, VISION, PER_LAYER),
    transformers=Window("5.5", pin="5.5.4"),
    genai_since="2026.2",
    genai_on_npu=False,
    genai_template_edits=((r'"[ \t]*\r?\n[ \t]*"', ""),),
    imaging=Imaging(
        placeholder="<|image|>",
        row_token="<|image|>",
        markers={"<|image>": ("boi_token_id",), "<|image|>": ("image_token_id",), "<image|>": ("eoi_token_id",)},
        genai_defaults=(),
    ),
    tied_by_default=True,
    scales_embeddings=True,
    every_layer_has_kv=False,
)
