"""A small LLaVA whose answer is known, because each token decides the next."""

import itertools
import json
import shutil

import numpy as np
from safetensors.numpy import load_file, save_file

from tests.support.files import edit_json

PROMPTS_END = ":"
_SPECIAL = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}


def saying(*tokens):
    """The script for one answer, in which no token may come twice."""
    chain = [PROMPTS_END, *tokens, "</s>"]
    return {token: {after: 10} for token, after in itertools.pairwise(chain)}


def write_scripted(llava, folder, script, special=()):
    """`script` maps a token to the scores of those that may follow it. `special` tokens are added."""
    shutil.copytree(llava, folder)
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    ids = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    for token in special:
        ids[token] = len(ids)
        tokenizer["added_tokens"].append({"id": ids[token], "content": token, **_SPECIAL})
        edit_json(
            folder / "tokenizer_config.json", **{f"added_tokens_decoder__{ids[token]}": {"content": token, **_SPECIAL}}
        )
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))

    tensors = load_file(folder / "model.safetensors")
    table, head, norm = (
        next(values for name, values in tensors.items() if name.endswith(end))
        for end in ("embed_tokens.weight", "lm_head.weight", "model.norm.weight")
    )
    width = table.shape[1]
    table[:], head[:], norm[:] = 0.01, 0, 1
    for channel, (token, scores) in enumerate(script.items()):
        table[ids[token]] = 100 * np.eye(width)[channel]
        for after, score in scores.items():
            head[ids[after], channel] = score / width**0.5
    for name, values in tensors.items():
        if "language_model" in name and name.endswith(("o_proj.weight", "down_proj.weight")):
            values[:] /= 1000  # so that the layers hardly change a row
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    return folder
