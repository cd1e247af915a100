import transformers

from tests.checkpoints import gemma3
from tests.checkpoints.common import DECODER, chat_template, make_tokenizer, save

IMAGE = "<image_soft_token>"
TEMPLATE = chat_template(
    start="<bos>", before_role="<start_of_turn>", after_role="\n", end_of_turn="<end_of_turn>\n", image=IMAGE
)
# As in the real model, the tokens of each encoder follow those of the text, and have a table of their own.
VISION = {"eoi_token": "<end_of_image>", "image_token": IMAGE}
AUDIO = {"eoa_token": "<end_of_audio>", "audio_token": "<audio_soft_token>"}
MEDIA = {"boi_token": "<start_of_image>", "boa_token": "<start_of_audio>", **VISION, **AUDIO}


def create(folder):
    special = [*gemma3.NAMED.values(), "<start_of_turn>", "<end_of_turn>", *MEDIA.values()]
    tokenizer = make_tokenizer(special, TEMPLATE, adds_start=True, **gemma3.NAMED, extra_special_tokens=MEDIA)
    ids = {f"{name}_id": tokenizer.convert_tokens_to_ids(token) for name, token in MEDIA.items()}
    text = DECODER | {
        "num_hidden_layers": 4,
        "head_dim": 32,
        "layer_types": ["sliding_attention", "full_attention"] * 2,
        "num_kv_shared_layers": 2,
        "activation_sparsity_pattern": [0.95, 0.0, 0.0, 0.0],
        "hidden_size_per_layer_input": 32,
        "vocab_size_per_layer_input": ids["eoi_token_id"],
        "laurel_rank": 32,
        "tie_word_embeddings": False,
    }
    audio = {"hidden_size": 32, "conf_num_hidden_layers": 1, "conf_num_attention_heads": 2}
    config = transformers.Gemma3nConfig(
        text_config=text,
        vision_config={
            "model_args": {"channel_multiplier": 0.05},
            "vocab_offset": ids["eoi_token_id"],
            "vocab_size": 2,
        },
        audio_config=audio | {"vocab_offset": ids["eoa_token_id"]},
        tie_word_embeddings=False,
        **ids,
    )
    images = transformers.SiglipImageProcessor(size={"height": 256, "width": 256}, do_normalize=False, resample=2)
    sounds = transformers.Gemma3nAudioFeatureExtractor()
    processor = transformers.Gemma3nProcessor(sounds, images, tokenizer, chat_template=TEMPLATE)
    stop = tokenizer.convert_tokens_to_ids(["<eos>", "<end_of_turn>"])
    save(folder, transformers.Gemma3nForConditionalGeneration(config), processor, stop=stop, embedding_scale=1 / 16)
