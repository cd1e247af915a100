"""Gemma 4. Each language layer may get an embedding of its own, and layers may share their cache."""

import math
from collections.abc import Iterator
from typing import Any

from vlmconvert.families import gemma3
from vlmconvert.families._facts import Family, Port, Submodel, Window
from vlmconvert.families._imaging import ImageLayout, Imaging, rows
from vlmconvert.families._settings import Settings
from vlmconvert.families._size import Size
from vlmconvert.families._submodels import FLOAT, INTEGER, TEXT_EMBEDDINGS, language, vision

LANGUAGE = language(gemma3.TOKEN_TYPES, Port("per_layer_inputs", FLOAT, 4, optional=True))
VISION = vision(Port("pixel_values", FLOAT, 3), Port("image_position_ids", INTEGER, 3), output_rank=None)
PER_LAYER = Submodel("text_embeddings_per_layer", r"embed_tokens_per_layer\.", (Port("", INTEGER, 2),), is_table=True)
AUDIO = r"(^|\.)(audio_tower|embed_audio)\."
_BUDGETS = (1120, 560, 280, 140, 70)
"""The only numbers of image tokens that the processor accepts."""


def layout(settings: Settings, size: Size, index: int, *, merged: bool = False) -> ImageLayout:
    """An image keeps its aspect, and is scaled up or down to as many tokens as the budget holds.

    With `merged`, the processor has already joined the patches of each token.
    """
    values = settings.preprocessor
    budget = values.count("max_soft_tokens", 280)
    side = values.count("patch_size", 16) * values.count("pooling_kernel_size", 3)
    factor = math.sqrt(budget * side**2 / (size.width * size.height))
    across, down = (math.floor(factor * edge / side) for edge in size)
    if not down:
        across, down = min(size.width // size.height, budget), 1
    elif not across:
        across, down = 1, min(size.height // size.width, budget)
    text = f"<|image>{rows(across * down, settings)}<image|>"
    patch = side if merged else values.count("patch_size", 16)
    padded = (1, budget * (side // patch) ** 2, 3 * patch**2)
    return ImageLayout(text, padded, pixels=Size(across * side, down * side))


def caps(settings: Settings, allowed: int) -> Iterator[dict[str, Any]]:
    return ({"max_soft_tokens": budget} for budget in _BUDGETS if budget <= allowed)


IMAGING = Imaging(
    placeholder="<|image|>",
    row_token="<|image|>",
    markers={"<|image>": ("boi_token_id",), "<|image|>": ("image_token_id",), "<image|>": ("eoi_token_id",)},
    layout=layout,
    caps=caps,
    genai_defaults=(),
)

FAMILY = Family(
    "gemma4",
    "Gemma 4",
    (LANGUAGE, TEXT_EMBEDDINGS, VISION, PER_LAYER),
    transformers=Window("5.5", pin="5.5.4"),
    genai_since="2026.2",
    genai_on_npu=False,
    genai_template_edits=((r'"[ \t]*\r?\n[ \t]*"', ""),),
    imaging=IMAGING,
    computed_tensors=r"\.router\.(per_expert_)?scale$",
    unexported_tensors=AUDIO,
    uncompressed_tensors=r"\.router\.",
    has_regular_layers=False,
    tied_by_default=True,
    scales_embeddings=True,
    every_layer_has_kv=False,
    evidence="random weights",
)
