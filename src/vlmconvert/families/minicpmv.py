"""MiniCPM-V. An overview and a grid of slices are each resampled to `query_num` tokens."""

import math
from collections.abc import Iterator
from typing import Any

from vlmconvert.families._facts import Family, Port, Submodel, Window
from vlmconvert.families._imaging import Claim, GenAIDefault, ImageLayout, Imaging, Measure, Size, rows, single
from vlmconvert.families._settings import Settings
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


def layout(settings: Settings, size: Size, index: int) -> ImageLayout:
    queries, cells = rows(_queries(settings), settings), grid(settings, size)
    text = "" if settings.config.get("use_image_id") is False else f"<image_id>{index}</image_id>"
    text += f"<image>{queries}</image>"
    if cells:
        text += "\n".join([f"<slice>{queries}</slice>" * cells.width] * cells.height)
    slices = 1 + (cells.width * cells.height if cells else 0)
    return ImageLayout(text, (slices, 3, settings.preprocessor.count("patch_size", 14), None))


def claims(settings: Settings) -> Iterator[Claim]:
    yield Claim(Measure.PATCH_EDGE, settings.preprocessor.count("patch_size", 14), settings.preprocessor, "patch_size")
    yield Claim(Measure.TILE_ROWS, _queries(settings), settings.config, "query_num")
    if settings.genai:  # it sizes the resampler's position table by this key, which defaults to 3584
        yield Claim(Measure.ROW_WIDTH, settings.config.count("hidden_size", 3584), settings.config, "hidden_size")


def caps(settings: Settings, rows_allowed: int) -> Iterator[dict[str, Any]]:
    return ({"max_slice_nums": slices} for slices in range(_most_slices(settings), 0, -1))


FAMILY = Family(
    "minicpmv",
    "MiniCPM-V",
    (
        language(),
        TEXT_EMBEDDINGS,
        vision(PIXELS, Port("patch_attention_mask", MASK, 3), Port("position_ids", INTEGER, 2), tensors=r"^vpm\."),
        Submodel(
            "resampler",
            r"^resampler\.",
            (Port("image_feature", FLOAT, 3), Port("pos_embed", FLOAT, 3), Port("key_padding_mask", MASK, 2)),
            3,
            static_needs_floats=True,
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
        layout=layout,
        claims=claims,
        caps=caps,
        genai_suffix="\n",
        genai_defaults=(
            GenAIDefault("norm_mean", 0, certainly_wrong=True),
            GenAIDefault("norm_std", 1, certainly_wrong=True),
            GenAIDefault("max_slice_nums", 0),
            GenAIDefault("scale_resolution", 448),
        ),
    ),
    image_rows_from="resampler",
    needed_tensors=(*SIGLIP_TENSORS, "resampler.query", "resampler.proj", "attn.in_proj_weight", "ln_post.weight"),
    unstreamable_tensors=(r"^resampler\.query$", "its resampler computes on its weights"),
    optimum_needs_template=False,
    evidence="stand-in",
)
