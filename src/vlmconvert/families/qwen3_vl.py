"""Qwen3-VL: Qwen2-VL with learned positions, and vision features fed into several language layers."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from PIL.Image import Image

from vlmconvert.families import qwen2_vl
from vlmconvert.families._decoder import Decoder
from vlmconvert.families._encoder import Array, CallGraph, Encoded, LanguageStep
from vlmconvert.families._facts import Port, Submodel
from vlmconvert.families._imaging import Claim, Measure
from vlmconvert.families._settings import Settings
from vlmconvert.families._size import Size
from vlmconvert.families._submodels import FLOAT, INTEGER, TEXT_EMBEDDINGS, language
from vlmconvert.kinds import BOOLEAN, Correction

_POSITIONS = "vision_config.num_position_embeddings"
_LEVELS = "vision_config.deepstack_visual_indexes"


def _image_mask(step: LanguageStep) -> Array:
    return step.is_image[None]


def _features(step: LanguageStep) -> Array:
    """The graph takes the n-th line for the n-th image token, so zeros after them give every prompt one shape."""
    padding = len(step.rows) - len(step.features)
    return np.pad(step.features.swapaxes(0, 1), ((0, 0), (0, padding), (0, 0)))


DEEPSTACK = (
    Port("visual_pos_masks", (BOOLEAN,), 2, feed=_image_mask),
    Port("deepstack_visual_embeds", FLOAT, 3, feed=_features),
)
POSITION_TABLE = Submodel(
    "vision_embeddings_pos",
    r"visual\.pos_embed\.",
    (Port("input", INTEGER, 2),),
    3,
    is_table=True,
    feeds=qwen2_vl.MERGER_INPUT,
)
VISION = (qwen2_vl.PATCHES, qwen2_vl.merger(), POSITION_TABLE)


def _position_count(settings: Settings) -> int:
    return settings.config.count(_POSITIONS, 2304)


def _level_count(settings: Settings) -> int:
    return len(settings.config.items(_LEVELS))


def claims(settings: Settings) -> Iterator[Claim]:
    yield from qwen2_vl.claims(settings)
    config = settings.config
    yield Claim(Measure.POSITIONS, _position_count(settings), config, _POSITIONS, submodel=POSITION_TABLE.name)
    yield Claim(Measure.DEEPSTACK_LEVELS, _level_count(settings), config, _LEVELS, output="deepstack_feature_lists")


def encode(run: CallGraph, settings: Settings, image: Image) -> Encoded:
    cells = qwen2_vl.grid(settings, Size(*image.size))
    inputs = qwen2_vl.merger_inputs(run, settings, image)
    inputs["hidden_states"] = inputs["hidden_states"] + learned_positions(run, settings, cells)
    rows, *features = run.all_outputs("merger", inputs)
    return Encoded(rows, cells, features[0].swapaxes(0, 1) if features else None)


def learned_positions(run: CallGraph, settings: Settings, cells: Size) -> Array:
    """The table is a square. It is stretched over the patches, and each mixes the four entries around it."""
    side = math.isqrt(_position_count(settings))
    _, merge = qwen2_vl.patch_and_merge(settings)
    lines, line_shares = _neighbours(side, cells.height * merge)
    columns, column_shares = _neighbours(side, cells.width * merge)

    # The axes are the neighbour down and across, and then the patches in the merger's order.
    down = (2, 1, cells.height, 1, merge, 1)
    across = (1, 2, 1, cells.width, 1, merge)
    entries = lines.reshape(down) * side + columns.reshape(across)
    shares = line_shares.reshape(down) * column_shares.reshape(across)
    vectors = run(POSITION_TABLE.name, {"input": entries.reshape(4, -1)})
    return np.asarray((vectors * shares.reshape(4, -1, 1)).sum(axis=0), np.float32)


def _neighbours(side: int, patches: int) -> tuple[Array, Array]:
    """Along one axis, the entries before and after each patch, and the share of each."""
    places = np.linspace(0, side - 1, patches, dtype=np.float32)
    before = places.astype(np.int64)
    after = np.minimum(before + 1, side - 1)
    share_after = places % 1
    return np.stack([before, after]), np.stack([1 - share_after, share_after])


ENCODER = replace(qwen2_vl.ENCODER, encode=encode, feature_levels=_level_count)
IMAGING = replace(qwen2_vl.IMAGING, claims=claims, encoder=ENCODER)

FAMILY = replace(
    qwen2_vl.FAMILY,
    model_type="qwen3_vl",
    title="Qwen3-VL",
    submodels=(language(*DEEPSTACK, positions=qwen2_vl.POSITIONS), TEXT_EMBEDDINGS, *VISION),
    decoder=Decoder(r"merger(_list\.\d+)?\.linear_fc2\.", model_types=("qwen3_vl_text",)),
    needed_tensors=("merger.norm.bias", "merger.linear_fc1.bias", "patch_embed.proj.bias", "q_norm.weight"),
    genai_since="2026.1",
    imaging=IMAGING,
    corrections=(Correction.IMAGE_FEATURES, Correction.LATER_TURNS, Correction.LEARNED_POSITIONS),
)
