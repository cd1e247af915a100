import transformers

from tests.checkpoints.common import DECODER, SYSTEM, byte_pairs, chatml, save

SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|vision_start|>", "<|vision_end|>"]
SPECIAL += ["<|image_pad|>", "<|video_pad|>"]
IMAGE = "<|vision_start|><|image_pad|><|vision_end|>"
TEMPLATE = chatml(IMAGE, system=SYSTEM)
PIXELS = {"min_pixels": 56 * 56, "max_pixels": 448 * 448}
TEXT = {**DECODER, "rope_scaling": {"type": "mrope", "mrope_section": [4, 6, 6]}, "tie_word_embeddings": False}


def qwen_tokenizer(template=TEMPLATE):
    return transformers.Qwen2TokenizerFast(
        tokenizer_object=byte_pairs(SPECIAL),
        eos_token="<|im_end|>",
        pad_token="<|endoftext|>",
        unk_token=None,
        chat_template=template,
    )


def token_ids(tokenizer):
    names = {"image": "image_pad", "video": "video_pad", "vision_start": "vision_start", "vision_end": "vision_end"}
    return {f"{key}_token_id": tokenizer.convert_tokens_to_ids(f"<|{name}|>") for key, name in names.items()}


def processor(kind, tokenizer):
    images, videos = transformers.Qwen2VLImageProcessor(**PIXELS), transformers.Qwen2VLVideoProcessor(**PIXELS)
    return kind(images, tokenizer, videos, chat_template=TEMPLATE)


def create(folder):
    tokenizer = qwen_tokenizer()
    vision = {"depth": 2, "embed_dim": 64, "hidden_size": 128, "num_heads": 2, "mlp_ratio": 2}
    config = transformers.Qwen2VLConfig(text_config=TEXT, vision_config=vision, **token_ids(tokenizer))
    model = transformers.Qwen2VLForConditionalGeneration(config)
    save(folder, model, processor(transformers.Qwen2VLProcessor, tokenizer))
