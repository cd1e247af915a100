import transformers

from tests.checkpoints.common import DECODER, ENCODER, chat_template, make_tokenizer, save

TEMPLATE = chat_template(start="<s>", before_role="", after_role=":", end_of_turn="</s>", image="[IMG]")


def create(folder):
    special = ["<s>", "</s>", "<pad>", "[IMG]", "[IMG_BREAK]", "[IMG_END]"]
    tokenizer = make_tokenizer(special, TEMPLATE, adds_start=True, bos_token="<s>", eos_token="</s>", pad_token="<pad>")
    config = transformers.Mistral3Config(
        text_config=transformers.MistralConfig(**DECODER, head_dim=32, sliding_window=None),
        vision_config=transformers.PixtralVisionConfig(**ENCODER, image_size=112),
        image_token_index=tokenizer.convert_tokens_to_ids("[IMG]"),
    )
    images = transformers.PixtralImageProcessor(size={"longest_edge": 112}, patch_size=14)
    processor = transformers.PixtralProcessor(
        images, tokenizer, patch_size=14, spatial_merge_size=2, chat_template=TEMPLATE
    )
    save(folder, transformers.Mistral3ForConditionalGeneration(config), processor)
