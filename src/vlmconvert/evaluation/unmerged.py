"""Run an adapter as it was trained: in PEFT, beside the model's weights. This is the reference for our merge.

It reads the adapter's files itself and leaves the arithmetic to PEFT. Runs in workers.
"""

import re
from pathlib import Path
from typing import Any

from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.textfiles import read_json_object
from vlmconvert.families import plain_name
from vlmconvert.modeldir.files import ADAPTER_CONFIG

_LORA = re.compile(r"(.+)\.(lora_(?:A|B|embedding_A|embedding_B|magnitude_vector))(?:\.\w+)??((?:\.weight|\.bias)?)")
_TOKENS = re.compile(r"(.+)\.token_adapter\.trainable_tokens_delta(?:\.\w+)?")
_WRAPPING = re.compile(r"\.(token_adapter|base_layer|original_module|modules_to_save(\.\w+)?)(?=\.)")
_TABLE = re.compile(r"(text_model\.)?(embed_tokens|tok_embeddings|lm_head|output)\.weight")
Tensors = dict[str, Any]


def attach(model: Any, folder: Path) -> None:
    """Give `model` the adapter in `folder`, in place."""
    settings = read_json_object(folder / ADAPTER_CONFIG)
    model.eval().requires_grad_(False)
    places = {plain_name(name): name for name in model.state_dict()}
    low_rank: Tensors = {}
    tokens: dict[str, tuple[list[int], Any]] = {}
    whole: Tensors = {}
    for name, values in _read(folder).items():
        if _LORA.fullmatch(name):
            low_rank[name] = values
        elif match := _TOKENS.fullmatch(name):
            tokens[places[plain_name(f"{match[1]}.weight")]] = _token_ids(settings, match[1]), values.float()
        elif values.is_floating_point() and (place := places.get(plain_name(_WRAPPING.sub("", name)))):
            whole[place] = values.float()  # the rest is a quantized base's

    tables = [name for plain, name in places.items() if _TABLE.fullmatch(plain)]
    rows = max((len(whole[name]) for name in tables if name in whole), default=len(model.get_parameter(tables[0])))
    _resize(model, tables, max([rows, *(max(ids) + 1 for ids, _ in tokens.values())]))
    _untie_copies(model, tables, settings)
    # They are looked up now, since PEFT moves them, and set last, since PiSSA and OLoRA change them as they start.
    parameters = model.state_dict(keep_vars=True)
    if low_rank:
        _inject(model, low_rank, settings)
    for name, values in whole.items():
        parameters[name].data = values
    for name, (ids, values) in tokens.items():
        parameters[name].data[ids] = values
    model.eval().requires_grad_(False)


def _read(folder: Path) -> Tensors:
    """PEFT's own file wins over those beside it, and a module's trained copy over its original."""
    import torch
    from safetensors.torch import load_file

    tensors: Tensors = {}
    for path in sorted(folder.iterdir(), key=lambda path: path.stem == "adapter_model"):
        if path.suffix == ".safetensors":
            tensors |= load_file(path)
        elif path.suffix == ".bin":
            tensors |= torch.load(path, "cpu", weights_only=True)
    return dict(sorted(tensors.items(), key=lambda entry: ".original_module." not in entry[0]))


def _token_ids(settings: dict[str, Any], layer: str) -> list[int]:
    stated = settings["trainable_token_indices"]
    return stated if isinstance(stated, list) else next(own for name, own in stated.items() if layer.endswith(name))


def _resize(model: Any, tables: list[str], rows: int) -> None:
    """An output layer that equals the embeddings was tied to them, though a .bin file holds both."""
    import torch

    modules = [model.get_submodule(name.removesuffix(".weight")) for name in tables]
    if torch.equal(modules[0].weight, modules[-1].weight):
        modules[-1].weight = modules[0].weight
    for module in modules:
        kept = module.weight.data[:rows]
        module.weight.data = torch.nn.functional.pad(kept, (0, 0, 0, rows - len(kept)))
        setattr(module, "num_embeddings" if isinstance(module, torch.nn.Embedding) else "out_features", rows)


def _untie_copies(model: Any, tables: list[str], settings: dict[str, Any]) -> None:
    """modules_to_save trains a copy of a module."""
    import torch

    copied = tuple(map(plain_name, settings.get("modules_to_save") or ()))
    for name in (table.removesuffix(".weight") for table in tables):
        if plain_name(name).endswith(copied):
            module = model.get_submodule(name)
            module.weight = torch.nn.Parameter(module.weight.clone(), requires_grad=False)


def _inject(model: Any, tensors: Tensors, settings: dict[str, Any]) -> None:
    import peft

    modules = {plain_name(name): name for name, _ in model.named_modules(remove_duplicate=False)}
    layers = {}
    state = {}
    for match in filter(None, map(_LORA.fullmatch, tensors)):
        layer = layers[match[1].removeprefix("base_model.model.")] = modules[plain_name(match[1])]
        state[f"{layer}.{match[2]}{match[3]}"] = tensors[match[0]]
    peft.inject_adapter_in_model(_config(settings, layers), model)
    if strays := peft.set_peft_model_state_dict(model, state).unexpected_keys:
        raise VlmconvertError(f"PEFT has no place for {strays[0]}.", "Build with --checks run, which does not compare.")


def _config(settings: dict[str, Any], layers: dict[str, str]) -> Any:
    """`layers` gives the present name for each name in training."""
    import peft
    from peft.utils.other import get_pattern_key

    def by_layer(key: str) -> dict[str, Any]:
        patterns = settings.get(key) or {}
        keys = {now: get_pattern_key(list(patterns), then) for then, now in layers.items()}
        return {f"^{re.escape(now)}": patterns[key] for now, key in keys.items() if key in patterns}

    kept = {key: settings[key] for key in ("r", "lora_alpha", "use_rslora", "use_dora", "lora_bias") if key in settings}
    start = settings.get("init_lora_weights")
    return peft.LoraConfig(
        **kept,
        target_modules="|".join(map(re.escape, layers.values())),
        rank_pattern=by_layer("rank_pattern"),
        alpha_pattern=by_layer("alpha_pattern"),
        init_lora_weights=start if start in ("pissa", "olora") else True,
    )
