"""python -m tests.generic.checkpoints TYPE FOLDER: a small checkpoint, with the answers of transformers beside it."""

import json
import sys
from pathlib import Path

import torch
import transformers

from tests.checkpoints.common import chat_template, make_tokenizer, save
from tests.generic.types import TYPES
from tests.support.conversations import answers_of

WIDTH = 128
LAYERS = 4
TEXT = {
    "hidden_size": WIDTH,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "vocab_size": 512,
    "max_position_embeddings": 8192,
    "sliding_window": 24,
    "first_k_dense_replace": 1,
    "num_experts_per_tok": 2,
    **dict.fromkeys(("num_experts", "num_local_experts", "n_routed_experts"), 4),
    **dict.fromkeys(("intermediate_size", "intermediate_size_mlp", "moe_intermediate_size"), 128),
}
VISION = {
    **dict.fromkeys(("hidden_size", "output_channels"), 64),
    **dict.fromkeys(("intermediate_size", "mlp_dim"), 128),
    **dict.fromkeys(("num_hidden_layers", "depth", "num_attention_heads", "num_heads", "num_key_value_heads"), 2),
    "deepstack_visual_indexes": (0, 1),
    **dict.fromkeys(("fullatt_block_indexes", "global_attn_indexes"), (1,)),
    "head_dim": 32,
    "out_hidden_size": WIDTH,
    "num_position_embeddings": 64,
}


def shrunk(section, sizes, changes):
    layers = section.get("num_hidden_layers")
    section = {key: sizes[key] if key in sizes and value else value for key, value in section.items()}
    for key, value in section.items():
        if isinstance(value, tuple) or (isinstance(value, list) and len(value) == layers):
            section[key] = list(value[: section.get("num_hidden_layers")])
        elif key in ("bos_token_id", "eos_token_id", "pad_token_id"):
            section[key] = None
    rope = {**(section.get("rope_parameters") or {}), **changes.get("rope_parameters", {})}
    return section | changes | ({"rope_parameters": rope} if rope else {})


def create(model_type, folder):
    spec = TYPES[model_type]
    template = chat_template(before_role="<|turn|>", after_role="\n", end_of_turn="<|end|>\n", image=spec.placeholder)
    special = [
        "<|pad|>",
        "<|turn|>",
        "<|end|>",
        *dict.fromkeys([*spec.named.values(), *spec.tokens, *spec.ids.values()]),
    ]
    tokenizer = make_tokenizer(
        special, template, eos_token="<|end|>", pad_token="<|pad|>", extra_special_tokens=spec.named, **spec.tokenizer
    )

    default = transformers.AutoConfig.for_model(model_type)
    settings = default.to_dict() | spec.config | {"tie_word_embeddings": False}
    settings |= {key: tokenizer.convert_tokens_to_ids(token) for key, token in spec.ids.items()}
    settings["text_config"] = shrunk(settings["text_config"], TEXT, spec.text | {"tie_word_embeddings": False})
    settings["vision_config"] = shrunk(settings["vision_config"], VISION, spec.vision)
    torch.manual_seed(0)
    model = transformers.AutoModelForImageTextToText.from_config(type(default).from_dict(settings))

    parts = {"image_processor": getattr(transformers, f"{spec.images}ImageProcessor")(**spec.image_settings)}
    if spec.videos:
        parts["video_processor"] = getattr(transformers, f"{spec.videos}VideoProcessor")()
    processor_class = getattr(transformers, f"{spec.processor}Processor")
    save(folder, model, processor_class(**parts, tokenizer=tokenizer, chat_template=template, **spec.settings))
    model.bfloat16().save_pretrained(folder)  # as the makers' are


if __name__ == "__main__":
    name, folder = sys.argv[1:]
    create(name, Path(folder, name))
    Path(folder, "answers.json").write_text(json.dumps(answers_of(Path(folder, name))))
