import transformers

from tests.checkpoints.common import DECODER, ENCODER, chat_template, make_tokenizer, save

IMAGE = {"boi_token": "<start_of_image>", "eoi_token": "<end_of_image>", "image_token": "<image_soft_token>"}
NAMED = {"bos_token": "<bos>", "eos_token": "<eos>", "pad_token": "<pad>"}
TEMPLATE = chat_template(
    start="<bos>",
    before_role="<start_of_turn>",
    after_role="\n",
    end_of_turn="<end_of_turn>\n",
    image="<start_of_image>",
)


def create(folder):
    special = [*NAMED.values(), "<start_of_turn>", "<end_of_turn>", *IMAGE.values()]
    tokenizer = make_tokenizer(special, TEMPLATE, adds_start=True, **NAMED, extra_special_tokens=IMAGE)
    text = transformers.Gemma3TextConfig(
        **DECODER,
        head_dim=32,
        query_pre_attn_scalar=32,
        sliding_window=512,
        layer_types=["sliding_attention", "full_attention"],
        tie_word_embeddings=False,
    )
    config = transformers.Gemma3Config(
        text_config=text,
        vision_config=transformers.SiglipVisionConfig(**ENCODER, image_size=112, vision_use_head=False),
        mm_tokens_per_image=16,
        boi_token_index=tokenizer.boi_token_id,
        eoi_token_index=tokenizer.eoi_token_id,
        image_token_index=tokenizer.image_token_id,
        tie_word_embeddings=False,
    )
    images = transformers.Gemma3ImageProcessor(size={"height": 112, "width": 112})
    processor = transformers.Gemma3Processor(images, tokenizer, chat_template=TEMPLATE, image_seq_length=16)
    stop = tokenizer.convert_tokens_to_ids(["<eos>", "<end_of_turn>"])
    # Gemma multiplies embeddings by the root of their width; unscaled, the text would drown the image.
    save(folder, transformers.Gemma3ForConditionalGeneration(config), processor, stop=stop, embedding_scale=1 / 16)
