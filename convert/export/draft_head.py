"""Qwen3.5's draft head, which transformers does not load. The exporter makes a module of its own for it."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.wording import counted, listed

from ..source.weight_files import tensors_in
from ..weights.tensor_reader import TensorReader
from .experts import Joined, fuse_experts

_PREFIX = "mtp."


def fill_head(head: Any, given: Iterable[Joined], values_of: Callable[[Joined], Any]) -> None:
    own = (one for one in given if one.tensor.name.startswith(_PREFIX))
    state = {one.tensor.name.removeprefix(_PREFIX): values_of(one) for one in own}
    if missing := head.load_state_dict(state, strict=False, assign=True).missing_keys:
        names = listed((_PREFIX + name for name in missing), most=3)
        raise VlmconvertError(
            f"The checkpoint lacks {counted(len(missing), 'tensor')} of its draft head: {names}.",
            "Remove submodels.mtp from the recipe to build the model without it.",
        )


def fill_from_files(head: Any, folder: Path) -> None:
    import torch

    tensors = {tensor.name: tensor for tensor in tensors_in(folder)}
    reader = TensorReader(folder)

    def read(one: Joined) -> Any:
        names = [name for name, _ in one.join.pieces] if one.join else [one.tensor.name]
        return torch.stack([reader.read(tensors[name]) for name in names]).reshape(one.tensor.shape)

    fill_head(head, fuse_experts(tensors.values()), read)
