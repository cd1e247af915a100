"""Refuse a checkpoint whose headers show that tensors are empty or missing.

The model's class is not at hand in a plan, so a tensor is missed by the company that it keeps. Loading the model
finds any other.
"""

import re
from collections import defaultdict
from collections.abc import Iterator

from vlmconvert.core.errors import UsageError
from vlmconvert.core.wording import counted, listed, shortened
from vlmconvert.families import TRAINER_WRAPPERS, Family, Role, Values, plain_name
from vlmconvert.kinds import FLOATS

from .tensor_names import token_table
from .tensors import Tensor

SAVE_WHOLE = "Save the whole model again with save_pretrained. For a LoRA fine-tune, use source.adapter."
GATHER_SHARDS = (
    "Sharded training saves weights like this. Gather the weights as you save, for DeepSpeed with zero_to_fp32.py."
)
_IN_A_STACK = re.compile(r"((?:.*\.)?(?:layers|blocks))\.(\d{1,4})\.(.+)")
_COMPANIONS = (
    ("q_proj", "k_proj", "v_proj"),
    ("gate_proj", "up_proj"),
    ("input_layernorm", "post_attention_layernorm"),
    ("q_norm", "k_norm"),
    ("fc1", "fc2"),
    ("linear_1", "linear_2"),
    ("linear_fc1", "linear_fc2"),
    ("norm1", "norm2"),
    ("layer_norm1", "layer_norm2"),
)
"""Layers that come together, in every architecture that has one of them."""
_FOLLOWERS = {"up_proj": "down_proj", "gate_up_proj": "down_proj", "qkv": "proj", "qkv_proj": "o_proj"}
_NEIGHBOURS = {
    "pre_layrnorm.weight": ("pre_layrnorm.bias", "embeddings.class_embedding"),
    "post_layernorm.weight": (
        "post_layernorm.bias",
        "embeddings.patch_embedding.weight",
        "embeddings.position_embedding.weight",
    ),
    "linear_fc1.weight": ("linear_fc1.bias", "linear_fc2.bias"),
    "in_proj_weight": ("in_proj_bias", "out_proj.bias"),
    "ln_kv.weight": ("ln_kv.bias", "ln_q.bias", "ln_post.bias"),
    "in_proj_qkv.weight": ("A_log", "dt_bias", "conv1d.weight", "norm.weight", "out_proj.weight", "in_proj_z.weight"),
    "in_proj_z.weight": ("in_proj_qkv.weight", "in_proj_a.weight", "in_proj_b.weight"),
}
"""A tensor that marks a kind of module, and what else that module has."""

Stacks = dict[str, dict[int, set[str]]]
"""For each stack of layers, the tensors of each layer."""


def refuse_empty(name: str, tensors: tuple[Tensor, ...]) -> None:
    if not tensors:
        raise UsageError(f"The weight files of {name} hold no tensors.", GATHER_SHARDS)
    if empty := [tensor.name for tensor in tensors if not tensor.count and tensor.dtype in FLOATS]:
        message = f"{name} has {counted(len(empty), 'empty tensor')}, such as {shortened(empty[0], 120)}."
        raise UsageError(message, GATHER_SHARDS)


def refuse_incomplete(name: str, tensors: tuple[Tensor, ...], family: Family, config: Values) -> None:
    """For a family whose checkpoints are known."""
    _refuse_wrapped(name, tensors)
    exported = (tensor for tensor in tensors if not re.search(family.unexported_tensors, tensor.name))
    used = [tensor for tensor in exported if not family.owner_of(tensor.name).switched_off_by]
    owners = {family.owner_of(tensor.name).name for tensor in used}
    if Role.VISION not in owners:
        message = f"{name} has no weights for a vision encoder."
        raise UsageError(message, "Save the whole model, not its language model alone.")
    if token_table(used, family) is None:
        raise UsageError(f"{name} lacks the token embeddings, embed_tokens.weight.", SAVE_WHOLE)
    if not family.has_regular_layers:
        return
    if absent := [part.name for part in family.submodels if part.required and part.name not in owners]:
        raise UsageError(f"{name} has no weights for {listed(absent)}.", SAVE_WHOLE)

    names = {tensor.name for tensor in used}
    stacks = _stacks(names)
    _refuse_short_stacks(name, stacks, family, config)
    missing = {*_missing_in_stacks(stacks), *_missing_companions(names)}
    plain = [f".{plain_name(tensor)}" for tensor in names]
    missing |= {needed for needed in family.needed_tensors if not any(one.endswith(f".{needed}") for one in plain)}
    in_language = (tensor for tensor in names if family.owner_of(tensor).role == Role.LANGUAGE)
    if not any(tensor.endswith("norm.weight") and not _IN_A_STACK.fullmatch(tensor) for tensor in in_language):
        missing.add("the language model's last norm")
    if missing:
        which = shortened(listed(sorted(missing), most=3), 300)
        raise UsageError(f"{name} lacks {counted(len(missing), 'tensor')} of its model: {which}.", SAVE_WHOLE)


def _refuse_wrapped(name: str, tensors: tuple[Tensor, ...]) -> None:
    for tensor in tensors:
        parts = tensor.name.split(".")
        if {"lora_A", "lora_B", "base_layer", "modules_to_save"}.intersection(parts):
            message = f"{name} holds LoRA layers that were never merged, such as {shortened(tensor.name, 120)}."
            raise UsageError(message, "Call merge_and_unload before saving, or save the adapter for source.adapter.")
        if wrappers := TRAINER_WRAPPERS.intersection(parts):
            message = f"The tensor names of {name} carry {listed(sorted(wrappers))}, from a trainer's wrapper."
            raise UsageError(message, "Unwrap the model before you save it, as accelerator.unwrap_model does.")


def _stacks(names: set[str]) -> Stacks:
    stacks: Stacks = defaultdict(lambda: defaultdict(set))
    for match in filter(None, map(_IN_A_STACK.fullmatch, sorted(names))):
        stacks[match[1]][int(match[2])].add(match[3])
    return stacks


def _refuse_short_stacks(name: str, stacks: Stacks, family: Family, config: Values) -> None:
    language = config.get(family.text_key(config, "num_hidden_layers"))
    vision = config.get(config.first_key("vision_config.num_hidden_layers", "vision_config.depth"))
    if config.get("drop_vision_last_layer") and type(vision) is int:
        vision -= 1
    for stack, layers in stacks.items():
        is_language = family.owner_of(f"{stack}.0.").role == Role.LANGUAGE
        stated = language if is_language else vision
        if type(stated) is int and len(layers) < stated:
            what = "layers" if is_language else "vision layers"
            message = f"config.json of {name} states {stated} {what}, and its weights have {len(layers)}."
            raise UsageError(message, "Restore the file, or the missing weights.")


def _missing_in_stacks(stacks: Stacks) -> Iterator[str]:
    """A layer that has only some of another's tensors. Layers of two kinds each have some that the other lacks."""
    for stack, layers in stacks.items():
        kinds = {frozenset(tensors) for tensors in layers.values()}
        for index, tensors in layers.items():
            fuller = min((kind for kind in kinds if tensors < kind), key=len, default=tensors)
            yield from (f"{stack}.{index}.{tensor}" for tensor in fuller - tensors)


def _missing_companions(names: set[str]) -> Iterator[str]:
    for name in names:
        for mark, neighbours in _NEIGHBOURS.items():
            if name.endswith(f".{mark}"):
                yield from {name.removesuffix(mark) + neighbour for neighbour in neighbours} - names
        module, _, kind = name.rpartition(".")
        parent, _, layer = module.rpartition(".")
        if kind not in ("weight", "bias"):
            continue
        needed = {layer, _FOLLOWERS.get(layer, layer)}.union(*(group for group in _COMPANIONS if layer in group))
        if layer == "q_proj" and f"{parent}.out_proj.weight" not in names:
            needed.add("o_proj")
        weights = (f"{parent}.{other}.weight".removeprefix(".") for other in needed)
        yield from (weight for weight in weights if weight not in names)
