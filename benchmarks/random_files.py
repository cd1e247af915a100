"""A tokenizer and weights of a real model's size, with random contents."""

import json
import random
import struct

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

TOKENS = 151_643
SHARD_BYTES = 4 << 30


def full_size_tokenizer(special, template, unknown=None, **more):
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
    tokenizer.add_special_tokens(special)
    named = {"eos_token": "<|im_end|>", "pad_token": "<|endoftext|>", "unk_token": unknown}
    return transformers.Qwen2TokenizerFast(tokenizer_object=tokenizer, chat_template=template, **named, **more)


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


def write_weights(folder, shapes, seed):
    shards = [{}]
    for name, shape in shapes.items():
        if sum(2 * shape.numel() for shape in shards[-1].values()) > SHARD_BYTES:
            shards.append({})
        shards[-1][name] = shape
    files = {f"model-{index:05}.safetensors": shard for index, shard in enumerate(shards, 1)}
    generator = np.random.default_rng(seed)
    for file, shard in files.items():
        write_shard(folder / file, shard, generator)
    index = {"metadata": {}, "weight_map": {key: file for file, shard in files.items() for key in shard}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
