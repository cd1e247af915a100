from tests.checkpoints.common import DECODER, ENCODER, NO_THOUGHTS, SYSTEM, chatml, make_tokenizer, save_standin
from tests.checkpoints.standins.minicpmv import MiniCPMVStandin, MiniCPMVStandinConfig

# Version 2.6 has the system message, and 4.5 the switch.
TEMPLATE = chatml(None, system=SYSTEM, unless_thinking=NO_THOUGHTS)


SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<unk>"]
SPECIAL += [f"<{slash}{name}>" for name in ("image", "slice", "image_id") for slash in ("", "/")]


def create(folder):
    named = {"eos_token": "<|im_end|>", "pad_token": "<|endoftext|>", "unk_token": "<unk>"}
    tokenizer = make_tokenizer(SPECIAL, TEMPLATE, **named)
    config = MiniCPMVStandinConfig(
        **DECODER,
        eos_token_id=tokenizer.eos_token_id,
        query_num=16,
        use_image_id=True,
        patch_size=14,
        vision_config={**ENCODER, "image_size": 980},
    )
    slicing = {"max_slice_nums": 4, "scale_resolution": 224, "patch_size": 14}
    save_standin(folder, MiniCPMVStandin(config), tokenizer, {**slicing, "norm_mean": [0.5] * 3, "norm_std": [0.5] * 3})
