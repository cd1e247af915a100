"""Qwen2-VL. The image is cut into patches at near its own size, so tokens grow with its area."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL.Image import Image, Resampling

from vlmconvert.families._decoder import Decoder
from vlmconvert.families._encoder import Array, CallGraph, Encoded, Encoder, LanguageStep
from vlmconvert.families._facts import Family, Port, Role, Submodel, Window
from vlmconvert.families._imaging import Claim, ImageLayout, Imaging, Measure, PixelGrid, rows
from vlmconvert.families._pixels import normalized
from vlmconvert.families._settings import Settings
from vlmconvert.families._size import Size
from vlmconvert.families._submodels import FLOAT, INTEGER, TEXT_EMBEDDINGS, language, vision
from vlmconvert.kinds import I32, Correction

WIDEST_ASPECT = 200
MERGER_INPUT = ("merger", "hidden_states")
IMAGE_MASK = "attention_mask"
WINDOW_MASK = "window_attention_mask"
BOUNDS_OF_MASKS = {IMAGE_MASK: "cu_seq_lens", WINDOW_MASK: "cu_window_seqlens"}
"""GenAI feeds these in place of the masks if a graph has them. They hold the patch at which each stretch starts."""


def _position_ids(step: LanguageStep) -> Array:
    return step.positions[:, None].astype(np.int64)


POSITIONS = Port("position_ids", INTEGER, 3, leading=3, feed=_position_ids)
PATCHES = vision(Port("hidden_states", FLOAT, 2), tensors=r"visual\.patch_embed\.", output_rank=2, feeds=MERGER_INPUT)


def mask_ports(mask: str) -> tuple[Port, Port]:
    return Port(mask, FLOAT, 3, is_square_mask=True), Port(BOUNDS_OF_MASKS[mask], (I32,), 1, optional=True)


ENCODER_INPUTS = (Port("hidden_states", FLOAT, 2), *mask_ports(IMAGE_MASK), Port("rotary_pos_emb", FLOAT, 2))


def merger(*extra_inputs: Port) -> Submodel:
    tensors = r"visual\.(?!patch_embed\.|pos_embed\.)"
    return Submodel(
        "merger",
        tensors,
        (*ENCODER_INPUTS, *extra_inputs),
        2,
        stem="vision_embeddings_merger",
        image_axes=1,
        puts_out_whole_image=True,
    )


def patch_and_merge(settings: Settings) -> tuple[int, int]:
    return settings.preprocessor.count("patch_size", 14), settings.preprocessor.count("merge_size", 2)


def _pixel_range(settings: Settings) -> tuple[int, int]:
    values = settings.preprocessor
    least = values.first_key("min_pixels", "size.shortest_edge")
    most = values.first_key("max_pixels", "size.longest_edge")
    is_stated = values.get("min_pixels") is not None or values.get("max_pixels") is not None
    if settings.genai and (is_stated or not settings.reads_pixel_range_from_size):
        # Either key makes GenAI ignore `size`.
        least = "min_pixels"
        most = "max_pixels"
    return values.count(least, 3136), values.count(most, 12845056 if settings.genai else 1003520)


def pixel_grid(settings: Settings) -> PixelGrid:
    return PixelGrid(math.prod(patch_and_merge(settings)), *_pixel_range(settings))


def grid(settings: Settings, size: Size) -> Size:
    """The embedding rows across and down."""
    aspect = max(size) // min(size) if settings.genai else max(size) / min(size)
    if aspect > WIDEST_ASPECT:
        raise ValueError(f"its long side is more than {WIDEST_ASPECT} times its short side")
    pixels = pixel_grid(settings)
    fitted = pixels.fitted(size, _halves_up if settings.genai else round)
    return Size(*(side // pixels.step for side in fitted))


def _halves_up(cells: float) -> int:
    """As GenAI rounds. Python rounds them to even."""
    return math.floor(cells + 0.5)


def layout(settings: Settings, size: Size, index: int) -> ImageLayout:
    cells = grid(settings, size)
    count = math.prod(cells)
    patch, merge = patch_and_merge(settings)
    pixels = Size(cells.width * patch * merge, cells.height * patch * merge)
    values_per_patch = 3 * settings.preprocessor.count("temporal_patch_size", 2) * patch**2
    text = f"<|vision_start|>{rows(count, settings)}<|vision_end|>"
    return ImageLayout(text, (count * merge**2, values_per_patch), pixels=pixels)


def claims(settings: Settings) -> Iterator[Claim]:
    values = settings.preprocessor
    patch, merge = patch_and_merge(settings)
    yield Claim(Measure.PATCH_EDGE, patch, values, "patch_size")
    yield Claim(Measure.PATCH_FRAMES, values.count("temporal_patch_size", 2), values, "temporal_patch_size")
    yield Claim(Measure.MERGED_PATCHES, merge**2, values, "merge_size")
    key = "vision_config.spatial_merge_size"
    if not settings.genai:
        yield Claim(Measure.MERGED_PATCHES, settings.config.count(key, 2) ** 2, settings.config, key)


def caps(settings: Settings, rows_allowed: int) -> Iterator[dict[str, Any]]:
    most = rows_allowed * math.prod(patch_and_merge(settings)) ** 2
    least = min(_pixel_range(settings)[0], most // 4)  # small images are rounded up, which must not pass the cap
    yield {"min_pixels": least, "max_pixels": most, "size": {"shortest_edge": least, "longest_edge": most}}


def encode(run: CallGraph, settings: Settings, image: Image) -> Encoded:
    return Encoded(run("merger", merger_inputs(run, settings, image)), grid(settings, Size(*image.size)))


def merger_inputs(run: CallGraph, settings: Settings, image: Image) -> dict[str, Array]:
    inputs = patch_inputs(settings, image)
    return inputs | {"hidden_states": run(Role.VISION, {"hidden_states": inputs["hidden_states"]})}


def patch_inputs(settings: Settings, image: Image) -> dict[str, Array]:
    patch, merge = patch_and_merge(settings)
    cells = grid(settings, Size(*image.size))
    pixels = normalized(image.resize([count * merge * patch for count in cells], Resampling.BICUBIC), settings)

    # The patches that merge into one row stand together, and a still image counts as each frame of a clip.
    blocks = pixels.reshape(3, cells.height, merge, patch, cells.width, merge, patch).transpose(1, 4, 2, 5, 0, 3, 6)
    frames = np.repeat(blocks[:, :, :, :, :, None], settings.preprocessor.count("temporal_patch_size", 2), axis=5)
    count = cells.width * cells.height * merge**2
    return {
        "hidden_states": frames.reshape(count, -1),
        IMAGE_MASK: np.zeros((1, count, count), np.float32),
        "rotary_pos_emb": _rotary_angles(settings, cells, merge),
    }


def _rotary_angles(settings: Settings, grid: Size, merge: int) -> Array:
    config = settings.config
    width = config.count(config.first_key("vision_config.embed_dim", "vision_config.hidden_size"))
    per_axis = width // config.count("vision_config.num_heads", 16) // 4
    frequencies = 10000.0 ** -(np.arange(per_axis, dtype=np.float32) / per_axis)
    places = np.indices((grid.height * merge, grid.width * merge)).reshape(2, grid.height, merge, grid.width, merge)
    angles = places.transpose(1, 3, 2, 4, 0)[..., None] * frequencies
    return np.asarray(angles, np.float32).reshape(-1, 2 * per_axis)


def _positions(is_image: Array, images: list[Encoded]) -> Array:
    """Time, height and width for each token. They are equal, except within an image."""
    positions = np.tile(np.arange(len(is_image)), (3, 1))
    rows_before = 0
    for image in images:
        assert image.grid
        start = int(np.flatnonzero(is_image)[rows_before])
        end = start + len(image.rows)
        places = np.indices((1, image.grid.height, image.grid.width)).reshape(3, -1)
        positions[:, start:end] = positions[0, start] + places
        positions[:, end:] -= len(image.rows) - max(image.grid)
        rows_before += len(image.rows)
    return positions


ENCODER = Encoder(encode, shapes_follow_image=True, positions=_positions)

IMAGING = Imaging(
    placeholder="<|vision_start|><|image_pad|><|vision_end|>",
    row_token="<|image_pad|>",
    markers={
        "<|vision_start|>": ("vision_start_token_id",),
        "<|image_pad|>": ("image_token_id",),
        "<|vision_end|>": ("vision_end_token_id",),
        "<|video_pad|>": ("video_token_id",),
    },
    layout=layout,
    claims=claims,
    caps=caps,
    encoder=ENCODER,
    repeated_caps=("size",),
    keeps_size=True,
    genai_replaces_input=True,
    pixel_grid=pixel_grid,
)

FAMILY = Family(
    "qwen2_vl",
    "Qwen2-VL",
    (language(positions=POSITIONS), TEXT_EMBEDDINGS, PATCHES, merger()),
    transformers=Window(highest="5.0"),
    genai_since="2025.0",
    imaging=IMAGING,
    corrections=(Correction.LATER_TURNS,),
    image_rows_from="merger",
    vision_attention_in="merger",
    decoder=Decoder(r"merger\.mlp\.2\.", model_types=("qwen2_vl_text", "qwen2_5_vl_text")),
    needed_tensors=("merger.ln_q.weight", "merger.mlp.0.bias", "merger.mlp.2.bias", "attn.qkv.bias"),
    evidence="random weights",
)
