"""Stand in for a trainer: change a small model with the real transformers and PEFT, and save it as trainers do.

This module needs PEFT, so it runs in a process of its own.
"""

import copy
import functools
import json
import shutil
from dataclasses import dataclass, field

import peft
import torch
import transformers
from PIL import Image, ImageDraw
from safetensors.torch import load_file, save_file

TIED = "tie_word_embeddings"
NEW_TOKENS = ["<box>", "</box>"]


@dataclass(frozen=True)
class Way:
    """One way to train and save a fine-tune."""

    family: str = "qwen2_5_vl"
    tied: bool = False
    flags: tuple | None = None
    """The outer and the inner tie flag that config.json is left with."""
    dtype: str = "float32"
    norms_in_fp32: bool = False
    sharded: bool = False
    pickled: bool = False
    adds_tokens: bool = False
    lora: dict | None = field(default=None, hash=False)
    """Arguments of LoraConfig. Without them the whole model is trained."""
    trains_norms_beside: bool = False
    older_names: bool = False


@functools.cache
def _loaded(checkpoint):
    model = transformers.AutoModelForImageTextToText.from_pretrained(checkpoint, dtype=torch.float32)
    return model.eval()


def _round(model, way):
    """To values that the files will hold exactly."""
    for name, weight in model.named_parameters():
        if not (way.norms_in_fp32 and "norm" in name):
            weight.data = weight.data.to(getattr(torch, way.dtype)).float()


def _move(weights):
    for weight in weights:
        weight.data += torch.randn(weight.shape) * 0.03


def _save_model(model, processor, folder, way):
    stored = copy.deepcopy(model)
    for name, weight in stored.named_parameters():
        if not (way.norms_in_fp32 and "norm" in name):
            weight.data = weight.data.to(getattr(torch, way.dtype))
    shard = "400KB" if way.sharded else "1GB"
    stored.save_pretrained(folder, max_shard_size=shard, safe_serialization=not way.pickled)
    processor.save_pretrained(folder)
    config = json.loads((folder / "config.json").read_text())
    config[TIED], config["text_config"][TIED] = way.flags or (way.tied, way.tied)
    (folder / "config.json").write_text(json.dumps(config))


def _add_tokens(model, processor):
    processor.tokenizer.add_tokens(NEW_TOKENS)
    spare_rows = model.get_input_embeddings().num_embeddings - len(processor.tokenizer)
    model.resize_token_embeddings(len(processor.tokenizer) + spare_rows + 8, mean_resizing=False)


def _rename_as_before_4_52(file):
    def older(name):
        name = name.replace(".model.model.language_model.", ".model.model.")
        return name.replace(".model.model.visual.", ".model.visual.")

    save_file({older(name): values for name, values in load_file(file).items()}, file)


def _train_adapter(model, processor, folder, way):
    if way.adds_tokens:
        _add_tokens(model, processor)
    tuned = peft.get_peft_model(model, peft.LoraConfig(r=4, lora_alpha=6, **copy.deepcopy(way.lora)))
    _move(weight for weight in tuned.parameters() if weight.requires_grad)
    tuned.save_pretrained(folder, safe_serialization=not way.pickled, save_embedding_layers=way.adds_tokens or "auto")
    if way.adds_tokens:
        processor.save_pretrained(folder)
    if way.trains_norms_beside:
        norms = {name: weight for name, weight in tuned.named_parameters() if "input_layernorm" in name}
        _move(norms.values())
        torch.save({name: weight.data for name, weight in norms.items()}, folder / "non_lora_state_dict.bin")
    if way.older_names and not way.pickled and way.family == "qwen2_5_vl":
        _rename_as_before_4_52(folder / "adapter_model.safetensors")
    return tuned.eval()


def inputs_for(processor):
    picture = Image.new("RGB", (112, 112), "white")
    ImageDraw.Draw(picture).ellipse((20, 20, 90, 90), "red")
    content = [{"type": "image", "image": picture}, {"type": "text", "text": f"Give its {NEW_TOKENS[0]}, please."}]
    return processor.apply_chat_template(
        [{"role": "user", "content": content}],
        add_generation_prompt=True,
        tokenize=True,
        return_dict=True,
        return_tensors="pt",
    )


@torch.no_grad()
def train(checkpoint, way, folder):
    """Write `folder`/model and, for LoRA, `folder`/adapter. Returns a prompt and the trained model's logits for it."""
    shutil.rmtree(folder, ignore_errors=True)
    torch.manual_seed(0)
    model = copy.deepcopy(_loaded(checkpoint))
    processor = transformers.AutoProcessor.from_pretrained(checkpoint)
    model.config.tie_word_embeddings = model.config.text_config.tie_word_embeddings = way.tied
    if way.tied:
        model.get_input_embeddings().weight.mul_(0.1)
        model.tie_weights()
    if way.lora is None:
        if way.adds_tokens:
            _add_tokens(model, processor)
        _move(model.parameters())
    _round(model, way)
    _save_model(model, processor, folder / "model", way)
    if way.lora is not None:
        model = _train_adapter(model, processor, folder / "adapter", way)
    inputs = inputs_for(processor)
    return inputs, model(**inputs).logits[0]
