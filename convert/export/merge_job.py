"""Merge a LoRA adapter into its model with PEFT, and save the result as a checkpoint."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from vlmconvert.convert.export.trace_job import TORCH_TYPES, load_completely
from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.wording import counted, listed
from vlmconvert.core.workers import Emit

_WEIGHT_FILES = ("*.safetensors", "*.bin", "*.index.json")


@dataclass(frozen=True)
class Merge:
    source: Path
    adapter: Path
    dtype: str
    remote_code: bool


def merge(request: Merge, emit: Emit) -> None:
    """Replaces the weights in `source`, which are links to the user's files."""
    import peft
    import torch
    import transformers

    loader = transformers.AutoModelForCausalLM if request.remote_code else transformers.AutoModelForImageTextToText
    options = {"torch_dtype": getattr(torch, TORCH_TYPES[request.dtype]), "trust_remote_code": request.remote_code}
    model = load_completely(loader.from_pretrained, request.source, **options)

    config = peft.PeftConfig.from_pretrained(request.adapter)
    config.task_type, config.inference_mode = None, True
    adapted = peft.PeftModel(model, config)
    # PEFT only reports the tensors that it could not place, and would merge what is left.
    placed = adapted.load_adapter(str(request.adapter), "default", torch_device="cpu")
    if strays := sorted(placed.unexpected_keys):
        raise VlmconvertError(
            f"{counted(len(strays), 'tensor')} of the adapter fit no layer of the model: {listed(strays, most=2)}.",
            "Name the model that it was trained on, or merge it with PEFT in the environment that trained it.",
        )
    merged = request.source.with_name("merged")
    adapted.merge_and_unload().save_pretrained(merged)
    for pattern in _WEIGHT_FILES:
        for file in request.source.glob(pattern):
            file.unlink()
        for file in merged.glob(pattern):
            file.rename(request.source / file.name)
    shutil.rmtree(merged)
