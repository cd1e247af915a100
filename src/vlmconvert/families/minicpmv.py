"""MiniCPM-V. An overview and a grid of slices are each resampled to `query_num` tokens."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL.Image import Image, Resampling

from vlmconvert.families._decoder import Decoder
from vlmconvert.families._encoder import Array, CallGraph, Encoded, Encoder
from vlmconvert.families._facts import Family, Port, Role, Submodel, Window
from vlmconvert.families._imaging import Claim, GenAIDefault, ImageLayout, Imaging, Measure, rows, single
from vlmconvert.families._pixels import bucketed_positions, normalized, tiles
from vlmconvert.families._settings import Settings
from vlmconvert.families._size import Size
from vlmconvert.families._submodels import (
    FLOAT,
    INTEGER,
    MASK,
    PIXELS,
    SIGLIP_TENSORS,
    TEXT_EMBEDDINGS,
    language,
    vision,
)

_MARKERS = ("<image>", "</image>", "<slice>", "</slice>", "<unk>")
_SLICE_PATCHES = 1024
_UNCUT = Size(1, 1)


def _most_slices(settings: Settings) -> int:
    return settings.preprocessor.count("max_slice_nums", 0 if settings.genai else 9, least=0, most=256)


def _queries(settings: Settings) -> int:
    return settings.config.count("query_num", 64, most=1 << 12)


def grid(settings: Settings, size: Size) -> Size | None:
    real = single if settings.genai else float
    most = _most_slices(settings)
    scale = settings.preprocessor.count("scale_resolution", 448)
    ideal = min(math.ceil(real(real(size.width * size.height) / scale**2)), most)
    if ideal <= 1:
        return None
    counts = [count for count in (ideal - 1, ideal, ideal + 1) if 1 < count <= most]
    grids = [Size(across, count // across) for count in counts for across in range(1, count + 1) if not count % across]

    def log_aspect(shape: Size) -> float:
        return real(math.log(real(shape.width / shape.height)))

    return min(grids, key=lambda cells: abs(real(log_aspect(size) - log_aspect(cells))))


def _multiple(length: int, of: int) -> int:
    return max(of, int(length / of + 0.5) * of)


def _slice_size(settings: Settings, size: Size, cells: Size) -> Size:
    patch = settings.preprocessor.count("patch_size", 14)
    scale = settings.preprocessor.count("scale_resolution", 448)
    width, height = (_multiple(side, count) // count for side, count in zip(size, cells, strict=True))
    scaled_height = int(scale / math.sqrt(width / height))
    return Size(_multiple(int(scaled_height * width / height), patch), _multiple(scaled_height, patch))


def layout(settings: Settings, size: Size, index: int) -> ImageLayout:
    queries = rows(_queries(settings), settings)
    cells = grid(settings, size)
    is_numbered = settings.config.get("use_image_id") is not False
    text = f"<image_id>{index}</image_id>" if is_numbered else ""
    text += f"<image>{queries}</image>"
    if cells:
        text += "\n".join([f"<slice>{queries}</slice>" * cells.width] * cells.height)
    slices = 1 + (cells.width * cells.height if cells else 0)
    patch = settings.preprocessor.count("patch_size", 14)
    cut = cells or _UNCUT
    one = _slice_size(settings, size, cut)
    return ImageLayout(
        text,
        (slices, 3, patch, None),
        usual_axis=_SLICE_PATCHES * patch,
        text_tokens=int(is_numbered),
        pixels=Size(one.width * cut.width, one.height * cut.height),
    )


def claims(settings: Settings) -> Iterator[Claim]:
    yield Claim(Measure.PATCH_EDGE, settings.preprocessor.count("patch_size", 14), settings.preprocessor, "patch_size")
    yield Claim(Measure.TILE_ROWS, _queries(settings), settings.config, "query_num")
    if settings.genai:  # it sizes the resampler's position table by this key, which defaults to 3584
        yield Claim(Measure.ROW_WIDTH, settings.config.count("hidden_size", 3584), settings.config, "hidden_size")


def caps(settings: Settings, rows_allowed: int) -> Iterator[dict[str, Any]]:
    return ({"max_slice_nums": slices} for slices in range(_most_slices(settings), 0, -1))


def tile_cap(settings: Settings, most: int) -> dict[str, Any]:
    return {"max_slice_nums": min(most, _most_slices(settings))}


def encode(run: CallGraph, settings: Settings, image: Image) -> Encoded:
    patch = settings.preprocessor.count("patch_size", 14)
    size = Size(*image.size)
    slices = [image.resize(_slice_size(settings, size, _UNCUT), Resampling.BICUBIC)]
    if cells := grid(settings, size):
        one = _slice_size(settings, size, cells)
        slices += tiles(image.resize((one.width * cells.width, one.height * cells.height), Resampling.BICUBIC), one)
    length = max(part.width * part.height for part in slices) // patch**2
    return Encoded(np.concatenate([_encode_slice(run, settings, part, patch, length) for part in slices]))


def _encode_slice(run: CallGraph, settings: Settings, part: Image, patch: int, length: int) -> Array:
    """The patches go in as one strip, padded to the longest slice's."""
    patches = Size(part.width // patch, part.height // patch)
    count = patches.width * patches.height
    pixels = normalized(part, settings, "norm_mean", "norm_std").reshape(3, patches.height, patch, -1)
    strip = pixels.transpose(0, 2, 1, 3).reshape(1, 3, patch, -1)
    is_real = (np.arange(length) < count).astype(np.float32)
    positions = bucketed_positions(patches, settings.preprocessor.count("image_size", 980) // patch)
    encoder_inputs = {
        "pixel_values": np.pad(strip, [(0, 0), (0, 0), (0, 0), (0, (length - count) * patch)]),
        "patch_attention_mask": is_real[None, None],
        "position_ids": np.pad(positions, [(0, 0), (0, length - count)]),
    }
    waves = _waves(patches, settings.config.count("hidden_size", 3584))
    resampler_inputs = {
        "image_feature": run(Role.VISION, encoder_inputs),
        "pos_embed": np.pad(waves, [(0, length - count), (0, 0)])[:, None],
        "key_padding_mask": 1 - is_real[None],
    }
    rows: Array = run("resampler", resampler_inputs)[0]
    return rows


def _waves(patches: Size, width: int) -> Array:
    frequencies = 10000.0 ** -(np.arange(width // 4, dtype=np.float32) / (width // 4))
    down, across = (places.reshape(-1, 1) * frequencies for places in np.indices((patches.height, patches.width)))
    return np.concatenate([np.sin(across), np.cos(across), np.sin(down), np.cos(down)], axis=1, dtype=np.float32)


FAMILY = Family(
    "minicpmv",
    "MiniCPM-V",
    (
        language(),
        TEXT_EMBEDDINGS,
        vision(
            PIXELS,
            Port("patch_attention_mask", MASK, 3),
            Port("position_ids", INTEGER, 2),
            tensors=r"^vpm\.",
            feeds=("resampler", "image_feature"),
        ),
        Submodel(
            "resampler",
            r"^resampler\.",
            (Port("image_feature", FLOAT, 3), Port("pos_embed", FLOAT, 3), Port("key_padding_mask", MASK, 2)),
            3,
            static_needs_floats=True,
            # With its fused kernels, OpenVINO 2026.4's CPU plugin gets a static resampler right only once.
            cpu_properties=(("SNIPPETS_MODE", "DISABLE"),),
            image_axes=1,
        ),
    ),
    transformers=Window(highest="4.57.6"),
    remote_code=True,
    genai_since="2024.5",
    maker_turns_thinking_off=True,
    imaging=Imaging(
        placeholder="<image>./</image>",
        row_token="<unk>",
        markers=dict.fromkeys(_MARKERS, ()),
        other_marks=("<image_id>", "</image_id>"),
        layout=layout,
        claims=claims,
        caps=caps,
        encoder=Encoder(encode, shapes_follow_image=True),
        tile_cap=tile_cap,
        is_tiled=True,
        genai_suffix="\n",
        genai_defaults=(
            GenAIDefault("norm_mean", 0, certainly_wrong=True),
            GenAIDefault("norm_std", 1, certainly_wrong=True),
            GenAIDefault("max_slice_nums", 0),
            GenAIDefault("scale_resolution", 448),
        ),
    ),
    image_rows_from="resampler",
    embedding_scale_key="scale_emb",
    decoder=Decoder(stream_rows=r"^resampler\.proj$", model_types=("qwen2",)),
    needed_tensors=(*SIGLIP_TENSORS, "resampler.query", "resampler.proj", "attn.in_proj_weight", "ln_post.weight"),
    computed_tensors=r"^resampler\.(query$|ln_q\.|attn\.in_proj_)",
    optimum_needs_template=False,
    evidence="stand-in",
)
