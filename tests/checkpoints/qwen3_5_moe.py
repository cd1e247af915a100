"""save_pretrained writes each expert's matrices apart, so this is in the form of a fine-tune."""

import transformers

from tests.checkpoints.common import save
from tests.checkpoints.qwen3_5 import tokenizer_and_settings
from tests.checkpoints.qwen3_vl import processor

EXPERTS = {
    "num_experts": 12,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 64,
    "shared_expert_intermediate_size": 64,
}


def create(folder):
    tokenizer, settings = tokenizer_and_settings()
    settings["text_config"] |= EXPERTS
    config = transformers.Qwen3_5MoeConfig(**settings)
    save(folder, transformers.Qwen3_5MoeForConditionalGeneration(config), processor(tokenizer))
