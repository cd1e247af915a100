"""Run an adapter as it was trained: in PEFT, beside the model's weights. This is the reference for our merge.

It reads the adapter's files itself and leaves the arithmetic to PEFT. Runs in workers.
"""

import re
from pathlib import Path
from typing import Any

from vlmconvert.convert.source.adapter.settings import ADAPTER_CONFIG
from vlmconvert.convert.source.tensor_names import plain_name
from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.textfiles import read_json_object

_LORA = re.compile(r"(.+)\.(lora_(?:A|B|embedding_A|embedding_B|magnitude_vector))(?:\.default)?((?:\.weight|\.bias)?)")
_TOKENS = re.compile(r"(.+)\.token_adapter\.trainable_tokens_delta(?:\.default)?")
_WRAPPING = re.compile(r"\.(token_adapter|base_layer|original_module|modules_to_save(\.default)?)(?=\.)")


def attach(model: Any, folder: Path) -> None:
    """Give `model` the adapter in `folder`, in place."""
    import peft

    settings = read_json_object(folder / ADAPTER_CONFIG)
    tensors = _read(folder)
    modules = {plain_name(name): name for name, _ in model.named_modules(remove_duplicate=False)}
    low_rank = {match: values for name, values in tensors.items() if (match := _LORA.fullmatch(name))}
    tokens = {match[1]: values for name, values in tensors.items() if (match := _TOKENS.fullmatch(name))}
    whole = {
        name: values for name, values in tensors.items() if not _LORA.fullmatch(name) and not _TOKENS.fullmatch(name)
    }
    indices = {layer: _indices(settings, layer) for layer in tokens}

    _replace_whole(model, whole, settings, max((max(own) + 1 for own in indices.values()), default=0))
    layers = {match[1].removeprefix("base_model.model."): modules[plain_name(match[1])] for match in low_rank}
    if not layers:
        return
    config = _config(settings, layers)
    config.trainable_token_indices = {modules[plain_name(layer)]: own for layer, own in indices.items()} or None
    peft.inject_adapter_in_model(config, model)
    state = {f"{modules[plain_name(match[1])]}.{match[2]}{match[3]}": values for match, values in low_rank.items()}
    for layer, values in tokens.items():
        state[f"{modules[plain_name(layer)]}.token_adapter.trainable_tokens_delta"] = values
    if strays := peft.set_peft_model_state_dict(model, state).unexpected_keys:
        raise VlmconvertError(f"PEFT has no place for {strays[0]}.", "Build with --checks run, which does not compare.")
    model.eval().requires_grad_(False)


def _read(folder: Path) -> dict[str, Any]:
    """PEFT's own file wins over those beside it, and a module's trained copy over its original."""
    import torch
    from safetensors.torch import load_file

    tensors: dict[str, Any] = {}
    for path in sorted(folder.iterdir(), key=lambda path: path.stem == "adapter_model"):
        if path.suffix == ".safetensors":
            tensors |= load_file(path)
        elif path.suffix == ".bin":
            tensors |= torch.load(path, "cpu", weights_only=True)
    return dict(sorted(tensors.items(), key=lambda entry: ".original_module." not in entry[0]))


def _indices(settings: dict[str, Any], layer: str) -> list[int]:
    stated = settings["trainable_token_indices"]
    return stated if isinstance(stated, list) else next(own for name, own in stated.items() if layer.endswith(name))


def _replace_whole(model: Any, whole: dict[str, Any], settings: dict[str, Any], least_rows: int) -> None:
    """A module of modules_to_save gets a new parameter, as a copy would have. Any other stays tied to its twin."""
    import torch

    places = {plain_name(name): name for name in model.state_dict()}
    copied = tuple(settings.get("modules_to_save") or ())
    by_place = {places[plain_name(_WRAPPING.sub("", name))]: values for name, values in whole.items()}
    tables = [
        name for name in places.values() if re.search(r"(embed_tokens|tok_embeddings|lm_head|output)\.weight$", name)
    ]
    rows = max([len(by_place[name]) for name in tables if name in by_place] or [0])
    for name in tables:
        table = model.get_parameter(name)
        wanted = max(rows or len(table), least_rows)
        table.data = torch.nn.functional.pad(table.data[:wanted], (0, 0, 0, max(0, wanted - len(table))))
        module = model.get_submodule(name.rpartition(".")[0])
        setattr(module, "num_embeddings" if isinstance(module, torch.nn.Embedding) else "out_features", wanted)
    for name, values in by_place.items():
        owner, _, attribute = name.rpartition(".")
        module = model.get_submodule(owner)
        if name in tables and plain_name(owner).endswith(tuple(map(plain_name, copied))):
            setattr(module, attribute, torch.nn.Parameter(values.float()))
        else:
            getattr(module, attribute).data = values.float() if values.is_floating_point() else values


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
