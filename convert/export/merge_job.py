"""Merge a LoRA adapter into its model with PEFT, and save the result as a checkpoint."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from vlmconvert.convert.export.trace_job import TORCH_TYPES, load_completely
from vlmconvert.core import upstream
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

    @property
    def merged(self) -> Path:
        return self.source.with_name("merged")


def merge(request: Merge, emit: Emit) -> None:
    import peft
    import torch
    import transformers

    loader = transformers.AutoModelForCausalLM if request.remote_code else transformers.AutoModelForImageTextToText
    options: dict[str, object] = {
        "torch_dtype": getattr(torch, TORCH_TYPES[request.dtype]),
        "trust_remote_code": request.remote_code,
    }
    options["_attn_implementation"] = "eager"  # a config may ask for flash attention, which needs a GPU
    model = load_completely(loader.from_pretrained, request.source, **options)

    config = peft.PeftConfig.from_pretrained(request.adapter)
    config.task_type, config.inference_mode = None, True
    adapted = peft.PeftModel(model, config)
    # PEFT only reports the tensors that it could not place, and would merge what is left.
    older_names = upstream.older_tensor_names(model)
    placed = adapted.load_adapter(str(request.adapter), "default", torch_device="cpu", key_mapping=older_names)
    if strays := sorted(placed.unexpected_keys):
        raise VlmconvertError(
            f"{counted(len(strays), 'tensor')} of the adapter fit no layer of the model: {listed(strays, most=2)}.",
            "Name the model that it was trained on, or merge it with PEFT in the environment that trained it.",
        )
    model = adapted.merge_and_unload()
    # A weight that has two names is saved under its first; Phi-3-vision does not declare its second.
    seconds = dict(model.named_parameters(remove_duplicate=False)).keys() - dict(model.named_parameters()).keys()
    model.save_pretrained(
        request.merged, state_dict={name: value for name, value in model.state_dict().items() if name not in seconds}
    )


def put_in_place(request: Merge) -> None:
    """Replace the links to the user's weights, once the worker that had them mapped is gone."""
    for pattern in _WEIGHT_FILES:
        for file in request.source.glob(pattern):
            file.unlink()
        for file in request.merged.glob(pattern):
            file.rename(request.source / file.name)
    shutil.rmtree(request.merged)
