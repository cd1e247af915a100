"""python -m benchmarks.checkpoints NAME SEED FOLDER [LAYERS]: random bf16 weights at a real model's sizes."""

import json
import random
import struct
import sys
from pathlib import Path

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from tests.checkpoints.qwen2_vl import SPECIAL, TEMPLATE, token_ids

TOKENS = 151_643
SHARD_BYTES = 4 << 30
ROPE = {"rope_theta": 1e6, "rope_scaling": {"type": "mrope", "mrope_section": [16, 24, 24]}}
TEXT = {"num_hidden_layers": 28, "max_position_embeddings": 32768, "rms_norm_eps": 1e-6, **ROPE}
MODELS = {
    "qwen2-vl-2b": (
        transformers.Qwen2VLConfig,
        transformers.Qwen2VLProcessor,
        {"hidden_size": 1536, "intermediate_size": 8960, "num_attention_heads": 12, "num_key_value_heads": 2}
        | {"vocab_size": 151_936, "tie_word_embeddings": True},
        {"depth": 32, "embed_dim": 1280, "num_heads": 16, "hidden_size": 1536},
    ),
    "qwen2.5-vl-7b": (
        transformers.Qwen2_5_VLConfig,
        transformers.Qwen2_5_VLProcessor,
        {"hidden_size": 3584, "intermediate_size": 18944, "num_attention_heads": 28, "num_key_value_heads": 4}
        | {"vocab_size": 152_064, "tie_word_embeddings": False},
        {"depth": 32, "hidden_size": 1280, "intermediate_size": 3420, "num_heads": 16, "out_hidden_size": 3584},
    ),
}


def full_size_tokenizer():
    """As many tokens and merges as Qwen's, since converting and checking a tokenizer costs by its size."""
    chance, tokens = random.Random(0), sorted(pre_tokenizers.ByteLevel.alphabet())
    vocabulary, merges, pieces = {token: id for id, token in enumerate(tokens)}, [], list("Ġetaoinshrdlucmfwyp")
    while len(vocabulary) < TOKENS:
        left, right = chance.choice(pieces), chance.choice(pieces)
        if left + right not in vocabulary and "Ġ" not in right:
            vocabulary[left + right] = len(vocabulary)
            merges.append((left, right))
            pieces += [left + right] if len(left + right) < 5 else []
    tokenizer = Tokenizer(models.BPE(vocabulary, merges))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer.add_special_tokens(SPECIAL)
    named = {"eos_token": "<|im_end|>", "pad_token": "<|endoftext|>", "unk_token": None}
    return transformers.Qwen2TokenizerFast(tokenizer_object=tokenizer, chat_template=TEMPLATE, **named)


def write_shard(path, shapes, generator):
    header, end = {"__metadata__": {"format": "pt"}}, 0
    for name, shape in shapes.items():
        header[name] = {"dtype": "BF16", "shape": list(shape), "data_offsets": [end, end := end + 2 * shape.numel()]}
    text = json.dumps(header).encode()
    bell = torch.from_numpy(generator.standard_normal(1 << 16, np.float32))
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text) + -len(text) % 8) + text + b" " * (-len(text) % 8))
        for name, shape in shapes.items():
            is_norm = len(shape) == 1 and name.endswith("weight")
            palette = (is_norm + 0.02 * bell).bfloat16().view(torch.int16).numpy()
            for start in range(0, shape.numel(), 1 << 22):
                file.write(
                    palette[generator.integers(1 << 16, size=min(1 << 22, shape.numel() - start), dtype=np.uint16)]
                )


def create(name, seed, folder, layers=TEXT["num_hidden_layers"]):
    config_class, processor_class, text, vision = MODELS[name]
    tokenizer, tied = full_size_tokenizer(), text["tie_word_embeddings"]
    config = config_class(
        text_config=TEXT | text | {"num_hidden_layers": layers},
        vision_config=vision,
        tie_word_embeddings=tied,
        **token_ids(tokenizer),
    )
    config.dtype = config.text_config.dtype = "bfloat16"
    config.save_pretrained(folder)
    transformers.GenerationConfig(eos_token_id=tokenizer.eos_token_id).save_pretrained(folder)
    images = transformers.Qwen2VLImageProcessor(min_pixels=3136, max_pixels=12845056)
    processor_class(images, tokenizer, transformers.Qwen2VLVideoProcessor(), chat_template=TEMPLATE).save_pretrained(
        folder
    )

    with torch.device("meta"):
        model = transformers.AutoModelForImageTextToText.from_config(config)
    shards = [{}]
    for key, tensor in model.state_dict().items():
        if sum(2 * shape.numel() for shape in shards[-1].values()) > SHARD_BYTES:
            shards.append({})
        if not (tied and key == "lm_head.weight"):  # under the names that the Hub's checkpoints have
            shards[-1][key.replace("model.language_model.", "model.").replace("model.visual.", "visual.")] = (
                tensor.shape
            )
    files = {f"model-{index:05}.safetensors": shard for index, shard in enumerate(shards, 1)}
    generator = np.random.default_rng(seed)
    for file, shard in files.items():
        write_shard(folder / file, shard, generator)
    index = {"metadata": {}, "weight_map": {key: file for file, shard in files.items() for key in shard}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))


if __name__ == "__main__":
    create(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]), *map(int, sys.argv[4:]))
