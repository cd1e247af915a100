"""What a small checkpoint of each type needs beside the general sizes: its tokens and its processor."""

from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Type:
    processor: str
    images: str
    placeholder: str
    ids: dict
    """The keys of config.json that hold a token's id."""
    named: dict = field(default_factory=dict)
    """The tokens that the processor reads from the tokenizer."""
    tokens: tuple = ()
    tokenizer: dict = field(default_factory=dict)
    videos: str = ""
    image_settings: dict = field(default_factory=dict)
    settings: dict = field(default_factory=dict)
    config: dict = field(default_factory=dict)
    text: dict = field(default_factory=dict)
    vision: dict = field(default_factory=dict)


def square(edge):
    return {"height": edge, "width": edge}


def sections(*counts, **others):
    return {"rope_parameters": {"mrope_section": list(counts), **others}}


AREA = {"size": {"shortest_edge": 64 * 64, "longest_edge": 252 * 252}}
SLIDING = {"layer_types": ["sliding_attention", "sliding_attention", "sliding_attention", "full_attention"]}
TILE = {"size": square(112), "max_patches": 6}

_QWEN_TOKENS = {
    "image_token": "<|image_pad|>",
    "video_token": "<|video_pad|>",
    "vision_start_token": "<|vision_start|>",
    "vision_end_token": "<|vision_end|>",
}
QWEN = Type(
    "Qwen3VL",
    "Qwen2VL",
    "<|vision_start|><|image_pad|><|vision_end|>",
    {f"{name}_id": token for name, token in _QWEN_TOKENS.items()},
    named=_QWEN_TOKENS,
    videos="Qwen3VL",
    image_settings=AREA | {"patch_size": 16},
    text=sections(6, 5, 5),
)
PLAIN_QWEN = replace(QWEN, videos="Qwen2VL", image_settings=AREA, text={})
_GLM_IDS = {
    f"{medium}_{part}token_id": f"<|{word}{medium}|>"
    for medium in ("image", "video")
    for part, word in (("", ""), ("start_", "begin_of_"), ("end_", "end_of_"))
}
GLM = Type(
    "Glm4v",
    "Glm4v",
    "<|begin_of_image|><|image|><|end_of_image|>",
    _GLM_IDS,
    videos="Glm4v",
    image_settings={"size": {"shortest_edge": 2 * 64 * 64, "longest_edge": 2 * 252 * 252}},
    text=sections(2, 3, 3, partial_rotary_factor=0.5),
    vision={"image_size": 112},
)
GLM_46 = replace(GLM, processor="Glm46V", images="Glm46V", videos="Glm46V")
PIXTRAL = Type(
    "Pixtral",
    "Pixtral",
    "[IMG]",
    {"image_token_index": "[IMG]"},
    tokens=("[IMG_BREAK]", "[IMG_END]"),
    image_settings={"size": {"longest_edge": 336}, "patch_size": 14},
    settings={"patch_size": 14, "spatial_merge_size": 2},
    vision={"image_size": 336},
)
_INTERNVL_TOKENS = {"start_image_token": "<img>", "end_image_token": "</img>", "context_image_token": "<IMG_CONTEXT>"}
INTERNVL = Type(
    "InternVL",
    "GotOcr2",
    "<IMG_CONTEXT>\n",
    {"image_token_id": "<IMG_CONTEXT>"},
    named=_INTERNVL_TOKENS | {"video_token": "<video>"},
    videos="InternVL",
    image_settings=TILE | {"size": square(56)},
    settings={"image_seq_length": 4},
    vision={"image_size": [56, 56], "layer_scale_init_value": 1.0},
)
_AYA_TOKENS = {
    "boi_token": "<|START_OF_IMG|>",
    "eoi_token": "<|END_OF_IMG|>",
    "image_token": "<|IMG_PATCH|>",
    "img_line_break_token": "<|IMG_LINE_BREAK|>",
}
AYA = Type(
    "AyaVision",
    "GotOcr2",
    "<image>",
    {"image_token_index": "<|IMG_PATCH|>"},
    tokens=("<image>", *_AYA_TOKENS.values()),
    image_settings=TILE,
    settings={"img_size": 112},
    config={"alignment_intermediate_size": 128},
    text=SLIDING | {"logit_scale": 1.0},
    vision={"image_size": 112},
)
_ROWS_AND_COLUMNS = tuple(f"<row_{row}_col_{column}>" for row in range(1, 7) for column in range(1, 7))
IDEFICS = Type(
    "Idefics3",
    "Idefics3",
    "<image>",
    {"image_token_id": "<image>"},
    tokens=("<fake_token_around_image>", "<global-img>", "<end_of_utterance>", *_ROWS_AND_COLUMNS),
    image_settings={"size": {"longest_edge": 384}, "max_image_size": {"longest_edge": 128}},
    settings={"image_seq_len": 16},
    config={"scale_factor": 2, "pad_token_id": None},
    vision={"image_size": 128, "patch_size": 16},
)
GOT = Type(
    "GotOcr2",
    "GotOcr2",
    f"<img>{'<imgpad>' * 16}</img>\n",
    {"image_token_index": "<imgpad>"},
    tokens=("<img>", "</img>"),
    image_settings={"size": square(256)},
    vision={"image_size": 256},
)
DEEPSEEK = Type(
    "DeepseekVL",
    "DeepseekVL",
    "<image_placeholder>\n",
    {"image_token_id": "<image_placeholder>"},
    named={"image_token": "<image_placeholder>"},
    image_settings={"size": square(96)},
    settings={"num_image_tokens": 36},
    vision={"image_size": 96},
)
_AXES = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [6, 5, 5]}
PINPOINTS = [[down * 56, across * 56] for down in (1, 2, 3) for across in (1, 2, 3)]

TYPES = {
    "aya_vision": AYA,
    "cohere2_vision": replace(
        AYA,
        processor="Cohere2Vision",
        images="Cohere2Vision",
        placeholder="<|IMG_PATCH|>",
        ids={"image_token_id": "<|IMG_PATCH|>"},
        named=_AYA_TOKENS,
        image_settings=TILE | {"patch_size": 4},
        settings={},
        vision={"image_size": 112, "patch_size": 14, "vision_use_head": False},
    ),
    "cohere_compass": replace(
        QWEN,
        processor="CohereCompass",
        images="CohereCompass",
        placeholder="<|VISION_START|><|IMAGE_PAD|><|VISION_END|>",
        ids={key: token.upper() for key, token in QWEN.ids.items()},
        named={},
        videos="CohereCompass",
        text=SLIDING | {"logit_scale": 1.0, "rope_parameters": {"sliding_attention": _AXES, "full_attention": None}},
    ),
    "cosmos3_omni": QWEN,
    "deepseek_vl": DEEPSEEK,
    "exaone4_5": replace(PLAIN_QWEN, processor="Exaone4_5_", text=SLIDING),
    "glm46v": GLM_46,
    "glm4v": GLM,
    "glm4v_moe": GLM,
    "glm_ocr": replace(GLM_46, text=sections(4, 6, 6)),
    "glmga": replace(GLM_46, images="Glmga", videos="Glmga"),
    "got_ocr2": replace(
        GOT, placeholder="<img><imgpad></img>\n", image_settings={"size": square(1024)}, vision={"image_size": 1024}
    ),
    "granite_docling": replace(
        IDEFICS,
        processor="GraniteDocling",
        images="GraniteDocling",
        image_settings={"size": square(128), "max_patches": 6},
        settings={"image_seq_len": 4},
        config={},
        text={"embedding_multiplier": 1.5, "attention_multiplier": 0.25, "residual_multiplier": 0.9},
    ),
    "hyperclovax_vision_v2": replace(PLAIN_QWEN, processor="HyperCLOVAXVisionV2"),
    "idefics3": IDEFICS,
    "internvl": INTERNVL,
    "lfm2_vl": Type(
        "Lfm2Vl",
        "Lfm2Vl",
        "<image>",
        {"image_token_id": "<image>"},
        tokens=(
            *("<|image_start|>", "<|image_end|>", "<|img_thumbnail|>"),
            *(f"<|img_row_{row}_col_{column}|>" for row in range(1, 7) for column in range(1, 7)),
        ),
        image_settings={"tile_size": 128, "max_tiles": 6, "min_image_tokens": 4, "max_image_tokens": 32},
        config={"projector_hidden_size": 128},
        text={"layer_types": ["conv", "full_attention"] * 2, "full_attn_idxs": None},
        vision={"num_patches": 64, "vision_use_head": False},
    ),
    "lfm3_vl": replace(
        PLAIN_QWEN, processor="Lfm3Vl", image_settings=QWEN.image_settings, config={"projector_hidden_size": 128}
    ),
    "lighton_ocr": replace(
        PIXTRAL,
        processor="LightOnOcr",
        placeholder="<|image_pad|>",
        ids={"image_token_id": "<|image_pad|>"},
        named={
            "image_token": "<|image_pad|>",
            "image_break_token": "<|vision_pad|>",
            "image_end_token": "<|vision_end|>",
        },
    ),
    "llama4": Type(
        "Llama4",
        "Llama4",
        "<|image|>",
        {"image_token_index": "<|patch|>", "boi_token_index": "<|image_start|>", "eoi_token_index": "<|image_end|>"},
        tokens=("<|image|>", "<|tile_x_separator|>", "<|tile_y_separator|>"),
        image_settings=TILE,
        text={"num_experts_per_tok": 1},
        vision={
            "image_size": 112,
            "intermediate_size": 256,
            **dict.fromkeys(("vision_output_dim", "projector_input_dim", "projector_output_dim"), 64),
        },
    ),
    "llava_onevision": Type(
        "LlavaOnevision",
        "LlavaOnevision",
        "<image>\n",
        {"image_token_index": "<image>", "video_token_index": "<video>"},
        videos="LlavaOnevision",
        image_settings={"size": square(56), "image_grid_pinpoints": PINPOINTS},
        settings={
            "num_image_tokens": 16,
            "vision_feature_select_strategy": "full",
            "vision_aspect_ratio": "anyres_max_2",
        },
        config={"image_grid_pinpoints": PINPOINTS, "vision_aspect_ratio": "anyres_max_2"},
        vision={"image_size": 56},
    ),
    "mistral3": PIXTRAL,
    "paddleocr_vl": replace(
        QWEN,
        processor="PaddleOCRVL",
        images="PaddleOCRVL",
        placeholder="<|IMAGE_START|><|IMAGE_PLACEHOLDER|><|IMAGE_END|>",
        ids={
            "image_token_id": "<|IMAGE_PLACEHOLDER|>",
            "video_token_id": "<|video_pad|>",
            "vision_start_token_id": "<|IMAGE_START|>",
            "vision_end_token_id": "<|IMAGE_END|>",
        },
        named={"image_token": "<|IMAGE_PLACEHOLDER|>"},
        videos="",
        image_settings=AREA,
        text=sections(4, 6, 6),
        vision={"image_size": 112},
    ),
    "pp_chart2table": replace(GOT, processor="PPChart2Table", images="PPChart2Table"),
    "qwen3_vl_moe": QWEN,
    "smolvlm": replace(IDEFICS, processor="SmolVLM", images="SmolVLM", videos="SmolVLM"),
    "video_llama_3": replace(
        PLAIN_QWEN,
        processor="VideoLlama3",
        images="VideoLlama3",
        placeholder="<|image_pad|>\n",
        videos="VideoLlama3",
        vision={"patch_size": 14},
        image_settings={"size": {"shortest_edge": 28 * 28, "longest_edge": 126 * 126}},
    ),
    "vipllava": Type(
        "Llava",
        "CLIP",
        "<image>\n",
        {"image_token_index": "<image>"},
        image_settings={"size": {"shortest_edge": 112}, "crop_size": square(112)},
        settings={"patch_size": 14, "vision_feature_select_strategy": "default", "num_additional_image_tokens": 1},
        config={"vision_feature_layer": [-2, -1]},
        vision={"image_size": 112},
    ),
}

_OVIS_TOKENS = {
    f"{medium}_{part}token": f"<{medium}_{part}mark>"
    for medium in ("image", "video")
    for part in ("", "start_", "end_")
}
SET_ASIDE = {
    "cosmos3_edge": replace(
        QWEN,
        processor="Cosmos3Edge",
        images="Cosmos3Edge",
        videos="Cosmos3Edge",
        tokenizer={"return_mm_token_type_ids": True},
        config={"projector_hidden_size": 128},
    ),
    "janus": replace(
        DEEPSEEK,
        processor="Janus",
        images="Janus",
        named={**DEEPSEEK.named, "boi_token": "<begin_of_image>", "eoi_token": "<end_of_image>"},
        config={"vq_config": {"base_channels": 32, "num_embeddings": 64, "channel_multiplier": [1, 1]}},
        vision={"image_size": 96, "projection_dim": 128, "num_image_tokens": 36},
    ),
    "llava_onevision1_5": replace(PLAIN_QWEN, processor="Exaone4_5_", image_settings=AREA | {"temporal_patch_size": 1}),
    "ovis2_5": Type(
        "Ovis2_5",
        "Ovis2_5",
        "<image_mark>\n",
        {f"{name}_id": token for name, token in _OVIS_TOKENS.items()},
        named=_OVIS_TOKENS,
        videos="Ovis2_5",
        image_settings=AREA,
        vision={"image_size": 128, "layer_types": ["window_attention", "full_attention"]},
    ),
    "qianfan_ocr": replace(INTERNVL, processor="QianfanOCR", placeholder="<image>\n", tokens=("<image>",), videos=""),
}
"""The exporter was written without a look at these, so they show how it does with a type that is new to it."""
TYPES |= SET_ASIDE
FAIL_THEIR_PROOF = {
    "ovis2_5": "it replaces the tokens around an image with embeddings of its own",
}
