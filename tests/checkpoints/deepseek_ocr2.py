"""Like the real model it has no chat template."""

import transformers

from tests.checkpoints.common import DECODER, make_tokenizer, save
from tests.checkpoints.got_ocr2 import SAM

NAMED = {"bos_token": "<s>", "eos_token": "</s>", "pad_token": "<pad>"}


def create(folder):
    tokenizer = make_tokenizer([*NAMED.values(), "<image>"], None, adds_start=True, **NAMED)
    experts = {
        "n_routed_experts": 4,
        "num_experts_per_tok": 2,
        "moe_intermediate_size": 64,
        "n_group": 1,
        "topk_group": 1,
    }
    config = transformers.DeepseekOcr2Config(
        text_config=DECODER | experts | {"mlp_layer_types": ["dense", "sparse"]},
        vision_config={
            "sam_config": SAM | {"output_channels": 32, "downsample_channels": [32, 64]},
            "encoder_config": DECODER | {"hidden_size": 64, "intermediate_size": 128},
        },
        image_token_id=tokenizer.convert_tokens_to_ids("<image>"),
    )
    processor = transformers.DeepseekOcr2Processor(transformers.DeepseekOcr2ImageProcessor(), tokenizer)
    save(folder, transformers.DeepseekOcr2ForConditionalGeneration(config), processor)
