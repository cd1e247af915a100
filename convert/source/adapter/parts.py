"""The tensors in an adapter's folder, by the layer that each belongs to and its role there."""

import enum
import re
from collections import defaultdict
from dataclasses import dataclass, field

from vlmconvert.core.errors import UsageError
from vlmconvert.core.repository import Repository
from vlmconvert.core.wording import listed, shortened
from vlmconvert.families import TRAINER_WRAPPERS, plain_name
from vlmconvert.modeldir.files import ADAPTER_CONFIG

from ..tensors import Tensor
from .settings import MERGE_THERE

ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
_BESIDE = ("non_lora_state_dict.bin", "non_lora_trainables.bin", "mm_projector.bin", "vit.safetensors")
"""Where training scripts keep the weights that they train in full."""
_WEIGHTS = re.compile(r".*\.(safetensors|bin|pt|pth|ckpt)")
_TRAINER_STATE = re.compile(
    r".*(optim|scheduler|scaler|rng_state|random_states|sampler|dataloader|training_args|value_head).*"
)
_WHOLE_MODEL = re.compile(r"(pytorch_model.*\.bin|model((\.safetensors)?-\d+-of-\d+)?\.safetensors)")


class TensorRole(enum.Enum):
    """Each value finds the end of a tensor's name. A file that PEFT did not save still has the adapter's name in it."""

    DOWN = r"lora_A(\.\w+)?\.weight"
    UP = r"lora_B(\.\w+)?\.weight"
    UP_BIAS = r"lora_B(\.\w+)?\.bias"
    TABLE_DOWN = r"lora_embedding_A(\.\w+)?"
    TABLE_UP = r"lora_embedding_B(\.\w+)?"
    MAGNITUDE = r"lora_magnitude_vector(\.\w+){0,2}"
    TOKEN_ROWS = r"token_adapter\.trainable_tokens_delta(\.\w+)?"


@dataclass
class Parts:
    layers: dict[str, dict[TensorRole, Tensor]] = field(default_factory=lambda: defaultdict(dict))
    """By the layer's name in training."""
    whole: dict[str, Tensor] = field(default_factory=dict)
    """Tensors that replace the model's, by their name in training."""


def weights_in(repository: Repository) -> list[str]:
    """PEFT's own file, then those beside it. A file of weights that would be left out is refused."""
    own = [file for file in ADAPTER_WEIGHTS if file in repository.sizes]
    if not own or ADAPTER_CONFIG not in repository.sizes:
        message = f"{repository.name} is not a PEFT adapter: it needs {ADAPTER_CONFIG} and adapter_model.safetensors."
        raise UsageError(message, "Name the folder that the adapter's save_pretrained wrote.")
    others = [file for file in repository.sizes if _WEIGHTS.fullmatch(file) and file not in (*own, *_BESIDE)]
    if unknown := [file for file in others if not _TRAINER_STATE.fullmatch(file) and not _WHOLE_MODEL.fullmatch(file)]:
        files = shortened(listed(unknown, most=3), 200)
        raise UsageError(
            f"{files} beside the adapter in {repository.name} may hold trained weights.",
            f"If it holds tensors of the model by their names, call it {_BESIDE[0]} or {_BESIDE[-1]}, and they are "
            "applied. Otherwise move it out of the folder.",
        )
    return [own[0], *(file for file in _BESIDE if file in repository.sizes)]


def whole_models_in(repository: Repository) -> list[str]:
    return list(filter(_WHOLE_MODEL.fullmatch, repository.sizes))


def trained_name(name: str) -> str:
    """Without what PEFT and trainers put around a model's own names."""
    name = ".".join(part for part in name.split(".") if part not in TRAINER_WRAPPERS)
    name = re.sub(r"\.(token_adapter\.base_layer|base_layer|original_module|modules_to_save\.\w+(?=\.))", "", name)
    return name.replace(".modules_to_save.", ".").removeprefix("base_model.model.")


def sort_into_parts(tensors: tuple[Tensor, ...]) -> Parts:
    parts = Parts()
    replaced: dict[str, Tensor] = {}
    # The frozen original of a module comes last, so that its trained copy wins.
    for tensor in sorted(tensors, key=lambda tensor: ".original_module." in tensor.name):
        name = trained_name(tensor.name)
        for role in TensorRole:
            if match := re.fullmatch(rf"(.+?)\.{role.value}", name):
                if parts.layers[match[1]].setdefault(role, tensor).file == tensor.file:
                    _refuse_second(parts.layers[match[1]][role], tensor)
                break
        else:
            if replaced.setdefault(plain_name(name), tensor) is tensor:
                parts.whole[name] = tensor
    return parts


def _refuse_second(first: Tensor, second: Tensor) -> None:
    if first is not second:
        message = (
            f"{first.file} holds several adapters: {shortened(first.name, 120)} and {shortened(second.name, 120)}."
        )
        raise UsageError(message, MERGE_THERE)
