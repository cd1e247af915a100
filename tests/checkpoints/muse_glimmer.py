import transformers

from tests.checkpoints.common import DECODER, ENCODER, chat_template, make_tokenizer, save

TEMPLATE = chat_template(
    start="<|begin_of_text|>",
    before_role="<|start|>",
    after_role="<|message|>",
    end_of_turn="<|eot|>",
    image="<|patch|>",
)
NAMED = {"bos_token": "<|begin_of_text|>", "eos_token": "<|eot|>", "pad_token": "<|finetune_right_pad|>"}
IMAGE = ["<|image_start|>", "<|image_end|>", "<|patch|>"]
VIDEO = ["<|vid_start|>", "<|vid_end|>", "<|vid_frame_separator|>", "<|video|>"]


def create(folder):
    tokenizer = make_tokenizer([*NAMED.values(), "<|start|>", "<|message|>", *IMAGE, *VIDEO], TEMPLATE, **NAMED)
    ids = {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
    config = transformers.MuseGlimmerConfig(
        text_config=DECODER | ids | {"head_dim": 32},
        vision_config=ENCODER,
        image_token_id=tokenizer.convert_tokens_to_ids("<|patch|>"),
        video_token_id=tokenizer.convert_tokens_to_ids("<|video|>"),
        out_hidden_size=4 * ENCODER["hidden_size"],
        projector_hidden_size=128,
    )
    images = transformers.MuseGlimmerImageProcessor(max_image_tokens=256)
    videos = transformers.MuseGlimmerVideoProcessor()
    processor = transformers.MuseGlimmerProcessor(images, videos, tokenizer, chat_template=TEMPLATE)
    save(folder, transformers.MuseGlimmerForConditionalGeneration(config), processor)
