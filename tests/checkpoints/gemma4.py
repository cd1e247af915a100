import torch
import transformers

from tests.checkpoints.common import DECODER, ENCODER, chat_template, make_tokenizer, save

MEDIA = {
    "boi_token": "<|image>",
    "eoi_token": "<image|>",
    "image_token": "<|image|>",
    "boa_token": "<|audio>",
    "eoa_token": "<audio|>",
    "audio_token": "<|audio|>",
}
NAMED = {"bos_token": "<bos>", "eos_token": "<eos>", "pad_token": "<pad>"}
TEMPLATE = chat_template(
    start="<bos>", before_role="<|turn>", after_role="\n", end_of_turn="<turn|>\n", image="<|image|>"
)
SOFT_TOKENS = 70
# The last two layers read the cache of the first two.
TEXT = DECODER | {
    "num_hidden_layers": 4,
    "head_dim": 32,
    "global_head_dim": 64,
    "layer_types": ["sliding_attention", "full_attention"] * 2,
    "num_kv_shared_layers": 2,
    "use_double_wide_mlp": True,
    "final_logit_softcapping": 30.0,
    "tie_word_embeddings": False,
}


def tokenizer_and_ids():
    special = [*NAMED.values(), "<|turn>", "<turn|>", *MEDIA.values(), "<|video|>"]
    tokenizer = make_tokenizer(special, TEMPLATE, **NAMED, extra_special_tokens=MEDIA)
    ids = {f"{name}_id": tokenizer.convert_tokens_to_ids(token) for name, token in MEDIA.items()}
    ids["eoa_token_index"] = ids.pop("eoa_token_id")
    return tokenizer, ids | {"video_token_id": tokenizer.convert_tokens_to_ids("<|video|>")}


def save_with_processor(folder, model, tokenizer, prefix):
    """`prefix` starts the names of the family's classes."""
    processor = getattr(transformers, f"{prefix}Processor")(
        getattr(transformers, f"{prefix}AudioFeatureExtractor")(),
        getattr(transformers, f"{prefix}ImageProcessor")(max_soft_tokens=SOFT_TOKENS),
        tokenizer,
        getattr(transformers, f"{prefix}VideoProcessor")(),
        chat_template=TEMPLATE,
        image_seq_length=SOFT_TOKENS,
    )
    stop = tokenizer.convert_tokens_to_ids(["<eos>", "<turn|>"])
    save(folder, model, processor, stop=stop, embedding_scale=1 / 16)


def vary_single_numbers(model):
    """The real model has its own clipping bounds for each vision layer, and a factor for each language layer."""
    for name, buffer in model.named_buffers():
        if name.endswith(("put_min", "put_max")):
            buffer.fill_(torch.randint(16, 48, ()) / (-8 if name.endswith("min") else 8))
        elif name.endswith("layer_scalar"):
            buffer.fill_(torch.randint(24, 40, ()) / 32)


def create(folder, **text):
    tokenizer, ids = tokenizer_and_ids()
    per_layer = {"hidden_size_per_layer_input": 64, "vocab_size_per_layer_input": DECODER["vocab_size"]}
    vision = {"patch_size": 16, "num_key_value_heads": 2, "head_dim": 32, "position_embedding_size": 640}
    audio = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "output_proj_dims": 32}
    config = transformers.Gemma4Config(
        text_config=TEXT | per_layer | text,
        vision_config=ENCODER | vision | {"use_clipped_linears": True, "default_output_length": SOFT_TOKENS},
        audio_config=audio,
        tie_word_embeddings=False,
        vision_soft_tokens_per_image=SOFT_TOKENS,
        **ids,
    )
    model = transformers.Gemma4ForConditionalGeneration(config)
    vary_single_numbers(model)
    save_with_processor(folder, model, tokenizer, "Gemma4")
