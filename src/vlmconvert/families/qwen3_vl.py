"""Qwen3-VL: Qwen2-VL with learned positions, and vision features fed into several language layers."""

from collections.abc import Iterator
from dataclasses import replace

from vlmconvert.families import qwen2_vl
from vlmconvert.families._decoder import Decoder
from vlmconvert.families._facts import Port, Submodel
from vlmconvert.families._imaging import Claim, Measure
from vlmconvert.families._settings import Settings
from vlmconvert.families._submodels import FLOAT, INTEGER, TEXT_EMBEDDINGS, language
from vlmconvert.kinds import BOOLEAN

DEEPSTACK = (Port("visual_pos_masks", (BOOLEAN,), 2), Port("deepstack_visual_embeds", FLOAT, 3))
POSITION_TABLE = Submodel(
    "vision_embeddings_pos",
    r"visual\.pos_embed\.",
    (Port("input", INTEGER, 2),),
    3,
    is_table=True,
    feeds=qwen2_vl.MERGER_INPUT,
)
VISION = (qwen2_vl.PATCHES, qwen2_vl.merger(), POSITION_TABLE)


def claims(settings: Settings) -> Iterator[Claim]:
    yield from qwen2_vl.claims(settings)
    config = settings.config
    positions = "vision_config.num_position_embeddings"
    levels = "vision_config.deepstack_visual_indexes"
    yield Claim(Measure.POSITIONS, config.count(positions, 2304), config, positions, submodel=POSITION_TABLE.name)
    yield Claim(Measure.DEEPSTACK_LEVELS, len(config.items(levels)), config, levels, output="deepstack_feature_lists")


FAMILY = replace(
    qwen2_vl.FAMILY,
    model_type="qwen3_vl",
    title="Qwen3-VL",
    submodels=(language(*DEEPSTACK, positions=qwen2_vl.POSITIONS), TEXT_EMBEDDINGS, *VISION),
    decoder=Decoder(r"merger(_list\.\d+)?\.linear_fc2\.", model_types=("qwen3_vl_text",)),
    needed_tensors=("merger.norm.bias", "merger.linear_fc1.bias", "patch_embed.proj.bias", "q_norm.weight"),
    genai_since="2026.1",
    # Qwen2-VL's encoder feeds neither the learned positions nor the deepstack features.
    imaging=replace(qwen2_vl.IMAGING, claims=claims, encoder=None),
)
