import transformers

from tests.checkpoints.common import DECODER, NO_THOUGHTS, chatml, make_tokenizer, save
from tests.checkpoints.qwen2_5_vl import VISION
from tests.checkpoints.qwen2_vl import IMAGE, SPECIAL, token_ids
from tests.checkpoints.qwen3_vl import ROPE, processor

TEMPLATE = chatml(IMAGE, unless_thinking=NO_THOUGHTS)


def tokenizer_and_settings():
    tokenizer = make_tokenizer(SPECIAL, TEMPLATE, eos_token="<|im_end|>", pad_token="<|endoftext|>")
    text = {
        **DECODER,
        "head_dim": 64,
        "layer_types": ["linear_attention", "full_attention"],
        "linear_key_head_dim": 32,
        "linear_value_head_dim": 32,
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 4,
        "rope_parameters": {**ROPE, "rope_theta": 10000.0, "partial_rotary_factor": 0.5},
    }
    vision = {**VISION, "num_position_embeddings": 64}
    return tokenizer, {"text_config": text, "vision_config": vision, **token_ids(tokenizer)}


def create(folder):
    tokenizer, settings = tokenizer_and_settings()
    config = transformers.Qwen3_5Config(**settings)
    save(folder, transformers.Qwen3_5ForConditionalGeneration(config), processor(tokenizer))
