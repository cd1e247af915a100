from tests.checkpoints.common import DECODER, chatml, make_tokenizer, save_standin
from tests.checkpoints.standins.internvl_chat import InternVLStandin, InternVLStandinConfig

# The maker's template takes 45 tokens, most of them for a system message in Chinese.
TEMPLATE = chatml("<image>\n", system="你是一个看图的助手。")


def create(folder):
    special = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<img>", "</img>", "<IMG_CONTEXT>"]
    tokenizer = make_tokenizer(special, TEMPLATE, eos_token="<|im_end|>", pad_token="<|endoftext|>")
    config = InternVLStandinConfig(
        llm_config=DECODER,
        vision_config={"hidden_size": 64, "image_size": 56, "patch_size": 14, "num_channels": 3},
        downsample_ratio=0.5,
    )
    # Bare numbers, as InternVL's own repositories write these sizes.
    sizes = {"size": 56, "crop_size": 56, "image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
    save_standin(folder, InternVLStandin(config), tokenizer, sizes)
