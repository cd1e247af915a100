"""Qwen2-VL with the 2B model's widths and a small vocabulary, for the NPU's compiler.

It refuses narrow layers for reasons of their own, and the plugin cuts a model of under a dozen layers up differently.
"""

import torch
import transformers

from tests.checkpoints.common import save
from tests.checkpoints.qwen2_vl import TEXT, processor, qwen_tokenizer, token_ids

WIDTHS = {"hidden_size": 1536, "intermediate_size": 8960, "num_attention_heads": 12, "num_key_value_heads": 2}
DEPTH = {"num_hidden_layers": 12, "rope_scaling": {"type": "mrope", "mrope_section": [16, 24, 24]}}
VISION = {"depth": 1, "embed_dim": 1280, "num_heads": 16, "hidden_size": 1536}


def create(folder):
    tokenizer = qwen_tokenizer()
    config = transformers.Qwen2VLConfig(text_config=TEXT | WIDTHS | DEPTH, vision_config=VISION, **token_ids(tokenizer))
    model = transformers.Qwen2VLForConditionalGeneration(config).to(torch.bfloat16)
    save(folder, model, processor(transformers.Qwen2VLProcessor, tokenizer))
