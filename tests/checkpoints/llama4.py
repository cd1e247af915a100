import transformers

from tests.checkpoints.common import DECODER, ENCODER, chat_template, make_tokenizer, save

TEMPLATE = chat_template(
    start="<|begin_of_text|>",
    before_role="<|header_start|>",
    after_role="<|header_end|>\n\n",
    end_of_turn="<|eot|>",
    image="<|image|>",
)
NAMED = {"bos_token": "<|begin_of_text|>", "eos_token": "<|eot|>", "pad_token": "<|finetune_right_pad|>"}
IMAGE = ["<|image|>", "<|image_start|>", "<|image_end|>", "<|patch|>", "<|tile_x_separator|>", "<|tile_y_separator|>"]


def create(folder):
    special = [*NAMED.values(), "<|header_start|>", "<|header_end|>", *IMAGE]
    tokenizer = make_tokenizer(special, TEMPLATE, adds_start=True, **NAMED)
    # One dense layer with rotary positions, and one with experts and no positions.
    text = {"head_dim": 32, "intermediate_size": 64, "intermediate_size_mlp": 256, "num_local_experts": 4}
    text |= {"interleave_moe_layer_step": 2, "no_rope_layer_interval": 2}
    projector = {"intermediate_size": 256, "projector_input_dim": 128, "projector_output_dim": 128}
    config = transformers.Llama4Config(
        text_config=DECODER | text,
        vision_config=ENCODER | projector | {"image_size": 112, "vision_output_dim": 128},
        boi_token_index=tokenizer.convert_tokens_to_ids("<|image_start|>"),
        eoi_token_index=tokenizer.convert_tokens_to_ids("<|image_end|>"),
        image_token_index=tokenizer.convert_tokens_to_ids("<|patch|>"),
    )
    images = transformers.Llama4ImageProcessorFast(size={"height": 112, "width": 112}, max_patches=4)
    processor = transformers.Llama4Processor(images, tokenizer, chat_template=TEMPLATE)
    save(folder, transformers.Llama4ForConditionalGeneration(config), processor)
