"""Gemma 3. Every image is resized to one square and pooled to a fixed number of tokens."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from PIL.Image import Image, Resampling

from vlmconvert.families._decoder import ATTENTION, MLP, Decoder
from vlmconvert.families._encoder import Array, CallGraph, Encoded, Encoder, LanguageStep
from vlmconvert.families._facts import Family, Port, Role
from vlmconvert.families._imaging import Claim, ImageLayout, Imaging, Measure, rows
from vlmconvert.families._pixels import normalized
from vlmconvert.families._settings import Settings
from vlmconvert.families._size import Size
from vlmconvert.families._submodels import INTEGER, SIGLIP_TENSORS, TEXT_EMBEDDINGS, language, vision
from vlmconvert.kinds import Correction


def _token_types(step: LanguageStep) -> Array:
    return step.is_image[None].astype(np.int64)


# The tokens of an image attend to each other both ways.
TOKEN_TYPES = Port("token_type_ids", INTEGER, 2, optional=True, feed=_token_types, needs_whole_prompt=True)


def resized(settings: Settings) -> Size:
    return Size(settings.preprocessor.count("size.width", 896), settings.preprocessor.count("size.height", 896))


def _stated_rows(settings: Settings) -> int:
    return settings.processor.count("image_seq_length", 256)


def layout(settings: Settings, size: Size, index: int) -> ImageLayout:
    image_rows = rows(settings.rows_per_tile(_stated_rows(settings)), settings)
    edges = resized(settings)
    text = f"\n\n<start_of_image>{image_rows}<end_of_image>\n\n"
    return ImageLayout(text, (1, 3, edges.height, edges.width), pixels=edges)


def claims(settings: Settings) -> Iterator[Claim]:
    edges = resized(settings)
    patch = settings.config.count("vision_config.patch_size", 14)
    yield Claim(Measure.PATCH_EDGE, patch, settings.config, "vision_config.patch_size")
    yield Claim(Measure.TILE_PATCHES, (edges.width // patch) * (edges.height // patch), settings.preprocessor, "size")
    if not settings.genai:
        yield Claim(Measure.TILE_ROWS, _stated_rows(settings), settings.processor, "image_seq_length")


def encode(run: CallGraph, settings: Settings, image: Image) -> Encoded:
    pixels = normalized(image.resize(resized(settings), Resampling.BILINEAR), settings)
    return Encoded(run(Role.VISION, {"pixel_values": pixels[None]})[0])


FAMILY = Family(
    "gemma3",
    "Gemma 3",
    (language(TOKEN_TYPES), TEXT_EMBEDDINGS, vision()),
    genai_since="2025.3",
    imaging=Imaging(
        placeholder="<start_of_image>",
        row_token="<image_soft_token>",
        markers={
            "<start_of_image>": ("boi_token_index", "boi_token_id"),
            "<image_soft_token>": ("image_token_index", "image_token_id"),
            "<end_of_image>": ("eoi_token_index", "eoi_token_id"),
        },
        layout=layout,
        claims=claims,
        encoder=Encoder(encode),
        one_tile=True,
    ),
    decoder=Decoder(
        model_types=("gemma3_text",),
        attention=replace(ATTENTION, norm_after="post_attention_layernorm"),
        mlp=replace(MLP, norm="pre_feedforward_layernorm", norm_after="post_feedforward_layernorm"),
        norm_offset=1.0,
    ),
    corrections=(Correction.PROMPT_POSITIONS,),
    genai_template_edits=((r"\| trim", ""),),
    genai_edits_since=(2026, 2),
    npu_prefills_in_chunks=False,
    needed_tensors=(*SIGLIP_TENSORS, "mm_input_projection_weight", "mm_soft_emb_norm.weight"),
    tied_by_default=True,
    scales_embeddings=True,
    evidence="random weights",
)
