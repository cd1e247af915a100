"""The layers that an adapter's settings name and its file has no tensors for. PEFT would leave them untrained."""

import os
from collections.abc import Iterator

from vlmconvert.families import plain_name
from vlmconvert.kinds import FLOATS

from ..tensors import Tensor
from .changes import Change
from .parts import Parts
from .settings import AdapterSettings


def unfilled(
    settings: AdapterSettings, parts: Parts, model: list[Tensor], changes: tuple[Change, ...]
) -> Iterator[str]:
    """A layer counts only if it is named under every spelling that it may have had in training."""
    by_name = {change.result.name: change for change in changes}
    prefixes = _prefixes([*parts.layers, *parts.whole])
    for tensor in model:
        module, _, kind = tensor.name.rpartition(".")
        change = by_name.get(tensor.name)
        spellings = _spellings(module, prefixes)
        is_saved = [_is_saved_whole(settings, spelling) for spelling in spellings]
        if any(is_saved):
            if all(is_saved) and tensor.dtype in FLOATS and not (change and change.replacement):
                yield tensor.name
            continue
        is_bare_layer = kind == "weight" and len(tensor.shape) > 1 and not (change and change.low_rank)
        if is_bare_layer and all(_is_target(settings, spelling) for spelling in spellings):
            yield module


def _prefixes(trained: list[str]) -> dict[str, str]:
    """For the start of a plain name, such as `vision_tower.encoder`, how training spelled it."""
    prefixes = {}
    for name in trained:
        own = name.split(".")
        plain = plain_name(name).split(".")
        kept = len(os.path.commonprefix([own[::-1], plain[::-1]])) - 1  # noqa: RUF071
        prefixes[".".join(plain[: len(plain) - kept])] = ".".join(own[: len(own) - kept])
    return prefixes


def _spellings(module: str, prefixes: dict[str, str]) -> list[str]:
    plain = plain_name(module)
    for start, spelled in prefixes.items():
        if f"{plain}.".startswith(f"{start}."):
            return [spelled + plain.removeprefix(start)]
    return [module, f"model.{module}", plain]


def _is_saved_whole(settings: AdapterSettings, module: str) -> bool:
    return any(f".{name}." in f".{module}." for name in settings.names("modules_to_save"))


def _is_target(settings: AdapterSettings, module: str) -> bool:
    if not settings.finds("target_modules", module) or settings.finds("exclude_modules", module):
        return False
    chosen = settings.data.get("layers_to_transform")
    if chosen is None or chosen == []:
        return True
    parts = module.split(".")
    numbers = [int(part) for part in parts if part.isdigit()]
    stacks = settings.names("layers_pattern") or [settings.data.get("layers_pattern") or ""]
    in_stack = not any(stacks) or any(stack in parts for stack in stacks)
    return in_stack and len(numbers) == 1 and numbers[0] in (chosen if isinstance(chosen, list) else [chosen])
