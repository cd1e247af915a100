import transformers

from tests.checkpoints.common import DECODER, ENCODER, chat_template, make_tokenizer, save

TEMPLATE = chat_template(
    start="<s>", before_role="", after_role=":", end_of_turn="<end_of_utterance>\n", image="<image>"
)
TILES = {"size": {"longest_edge": 224}, "max_image_size": {"longest_edge": 112}}


def tokenizer_and_settings():
    special = ["<s>", "<pad>", "<image>", "<fake_token_around_image>", "<end_of_utterance>", "<global-img>"]
    special += [f"<row_{row}_col_{column}>" for row in range(1, 7) for column in range(1, 7)]
    tokenizer = make_tokenizer(special, TEMPLATE, bos_token="<s>", eos_token="<end_of_utterance>", pad_token="<pad>")
    return tokenizer, {
        "text_config": {**DECODER, "model_type": "llama"},
        "vision_config": {**ENCODER, "image_size": 112},
        "image_token_id": tokenizer.convert_tokens_to_ids("<image>"),
        "pad_token_id": tokenizer.pad_token_id,
        "scale_factor": 2,
    }


def create(folder):
    tokenizer, settings = tokenizer_and_settings()
    model = transformers.Idefics3ForConditionalGeneration(transformers.Idefics3Config(**settings))
    images = transformers.Idefics3ImageProcessor(**TILES)
    save(folder, model, transformers.Idefics3Processor(images, tokenizer, image_seq_len=16, chat_template=TEMPLATE))
