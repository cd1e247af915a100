import transformers

from tests.checkpoints.common import DECODER, ENCODER, chat_template, make_tokenizer, save

TEMPLATE = chat_template(before_role="", after_role=":", end_of_turn="</s>", image="<image>\n")
CROP = {"size": {"shortest_edge": 56}, "crop_size": {"height": 56, "width": 56}}
PROCESSOR = {
    "patch_size": 14,
    "vision_feature_select_strategy": "default",
    "num_additional_image_tokens": 1,
    "chat_template": TEMPLATE,
}


def tokenizer_and_settings():
    tokenizer = make_tokenizer(
        ["<s>", "</s>", "<pad>", "<image>"],
        TEMPLATE,
        adds_start=True,
        bos_token="<s>",
        eos_token="</s>",
        pad_token="<pad>",
    )
    return tokenizer, {
        "text_config": transformers.LlamaConfig(**DECODER),
        "vision_config": transformers.CLIPVisionConfig(**ENCODER, image_size=56),
        "image_token_index": tokenizer.convert_tokens_to_ids("<image>"),
        "image_seq_length": 16,
    }


def create(folder):
    tokenizer, settings = tokenizer_and_settings()
    model = transformers.LlavaForConditionalGeneration(transformers.LlavaConfig(**settings))
    save(folder, model, transformers.LlavaProcessor(transformers.CLIPImageProcessor(**CROP), tokenizer, **PROCESSOR))
