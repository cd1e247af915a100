import transformers

from tests.checkpoints.common import DECODER, chatml, save
from tests.checkpoints.qwen2_5_vl import VISION
from tests.checkpoints.qwen2_vl import IMAGE, qwen_tokenizer, token_ids

TEMPLATE = chatml(IMAGE)
ROPE = {"rope_type": "default", "mrope_section": [6, 5, 5], "mrope_interleaved": True}


def processor(tokenizer):
    pixels = {"patch_size": 16, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    images = transformers.Qwen2VLImageProcessor(**pixels, min_pixels=64 * 64, max_pixels=448 * 448)
    videos = transformers.Qwen3VLVideoProcessor(**pixels)
    return transformers.Qwen3VLProcessor(images, tokenizer, videos, chat_template=tokenizer.chat_template)


def create(folder):
    tokenizer = qwen_tokenizer(TEMPLATE)
    config = transformers.Qwen3VLConfig(
        text_config={**DECODER, "head_dim": 32, "rope_scaling": ROPE},
        vision_config={**VISION, "num_position_embeddings": 64, "deepstack_visual_indexes": [0]},
        **token_ids(tokenizer),
    )
    save(folder, transformers.Qwen3VLForConditionalGeneration(config), processor(tokenizer))
