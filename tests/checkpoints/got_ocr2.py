"""Like the real model it has no chat template: its processor writes the whole prompt."""

import transformers

from tests.checkpoints.common import DECODER, make_tokenizer, save

SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<img>", "</img>", "<imgpad>"]
SAM = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2, "global_attn_indexes": [1], "mlp_dim": 128}


def create(folder):
    tokenizer = make_tokenizer(SPECIAL, None, eos_token="<|im_end|>", pad_token="<|endoftext|>")
    config = transformers.GotOcr2Config(
        text_config=DECODER | {"model_type": "qwen2", "tie_word_embeddings": False},
        vision_config=SAM | {"output_channels": 32},
        image_token_index=tokenizer.convert_tokens_to_ids("<imgpad>"),
        tie_word_embeddings=False,
    )
    processor = transformers.GotOcr2Processor(
        transformers.GotOcr2ImageProcessor(size={"height": 1024, "width": 1024}), tokenizer
    )
    save(folder, transformers.GotOcr2ForConditionalGeneration(config), processor)
