"""Like the real one, it has no preprocessor_config.json and names its encoder's repository, here a folder."""

import numpy as np
import torch
import transformers

from tests.checkpoints.common import DECODER, ENCODER, SYSTEM, chatml, make_tokenizer, save_standin
from tests.checkpoints.standins.llava_qwen2 import NanoStandin, NanoStandinConfig


def create(folder):
    special = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
    tokenizer = make_tokenizer(special, chatml(None, system=SYSTEM), eos_token="<|im_end|>", pad_token="<|endoftext|>")
    encoder = folder.resolve() / "siglip"
    encoder_config = transformers.SiglipVisionConfig(**ENCODER, image_size=384, vision_use_head=False)
    transformers.SiglipVisionModel(encoder_config).half().float().save_pretrained(encoder)
    config = NanoStandinConfig(
        **DECODER,
        eos_token_id=tokenizer.eos_token_id,
        mm_vision_tower=str(encoder),
        mm_hidden_size=ENCODER["hidden_size"],
        encoder_comes_late=False,
    )
    save_standin(folder, NanoStandin(config), tokenizer, {})
    (folder / "preprocessor_config.json").unlink()


def prompt_rows(folder, image, question):
    """The language model, and the embeddings of a prompt."""
    model = NanoStandin.from_pretrained(folder)
    if not model.get_vision_tower().is_loaded:
        model.get_vision_tower().load_model()
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    message = {"role": "user", "content": f"<image>\n{question}"}
    prompt = tokenizer.apply_chat_template([message], tokenize=False, add_generation_prompt=True)
    before, after = (
        model.model.embed_tokens(torch.tensor([tokenizer.encode(part)])) for part in prompt.split("<image>")
    )
    pixels = torch.from_numpy(np.array(image)).permute(2, 0, 1)[None] / 127.5 - 1
    return model, torch.cat([before, model.encode_images(pixels), after], dim=1)
