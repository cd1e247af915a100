import transformers

from tests.checkpoints.common import save
from tests.checkpoints.qwen2_vl import TEXT, processor, qwen_tokenizer, token_ids

VISION = {"depth": 2, "hidden_size": 64, "intermediate_size": 128, "num_heads": 2, "out_hidden_size": 128}


def create(folder):
    tokenizer = qwen_tokenizer()
    vision = {**VISION, "fullatt_block_indexes": [1]}
    config = transformers.Qwen2_5_VLConfig(text_config=TEXT, vision_config=vision, **token_ids(tokenizer))
    model = transformers.Qwen2_5_VLForConditionalGeneration(config)
    save(folder, model, processor(transformers.Qwen2_5_VLProcessor, tokenizer))
