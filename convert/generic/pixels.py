"""An image processor's steps in torch, written so that a trace of them holds for every size.

An image here is a tensor of height, width and colour. It stays in bytes between the steps, which takes a quarter of
the memory.
"""

import math
from collections.abc import Callable

import torch

from vlmconvert.families import Place, Size, Steps, UnusableValue, Values
from vlmconvert.families.generic.arithmetic import Number, distance, divided_up, least, most

_LINES_AT_ONCE = 32
"""So many new lines are one matrix product over the old lines that they share."""
_LARGEST_WEIGHT = 32767.5
"""torchvision scales its filter to 16-bit integers."""


def _lanczos(offset: torch.Tensor) -> torch.Tensor:
    angle = offset.clamp(min=1e-6) * math.pi
    return torch.sin(angle) * torch.sin(angle / 3) / (angle * angle / 3) * (offset < 3)


def _bilinear(offset: torch.Tensor) -> torch.Tensor:
    return (1 - offset).clamp(min=0)


def _bicubic(offset: torch.Tensor) -> torch.Tensor:
    near = (1.5 * offset - 2.5) * offset * offset + 1
    far = ((-0.5 * offset + 2.5) * offset - 4) * offset + 2
    return torch.where(offset < 1, near, far * (offset < 2))


_FILTERS: dict[object, tuple[Callable[[torch.Tensor], torch.Tensor], int]] = {
    1: (_lanczos, 3),
    2: (_bilinear, 1),
    3: (_bicubic, 2),
}
"""By Pillow's number, each with its radius."""


def applied(steps: Steps, image: torch.Tensor, size: Size, values: Values) -> torch.Tensor:
    for step in steps:
        image = _placed(image, size, step) if isinstance(step, Place) else _scaled(image, size, step.size, values)
        size = step.size
    return image


def _scaled(image: torch.Tensor, old: Size, new: Size, values: Values) -> torch.Tensor:
    columns = _resampled(image.transpose(0, 1).reshape(old.width, -1), old.width, new.width, values)
    lines = columns.reshape(new.width, old.height, 3).transpose(0, 1).reshape(old.height, -1)
    return _resampled(lines, old.height, new.height, values).reshape(new.height, new.width, 3)


def _resampled(lines: torch.Tensor, old: Number, new: Number, values: Values) -> torch.Tensor:
    """Along the first axis. Places are whole numbers, so that 32 bits lose nothing."""
    if values.get("resample") not in _FILTERS:
        raise UnusableValue(values.file, "resample", values.get("resample"), "1, 2 or 3")
    kernel, radius = _FILTERS[values.get("resample")]
    larger = most(old, new)
    reach = divided_up(larger * radius, new)
    numbers = least(torch.arange(divided_up(new, _LINES_AT_ONCE) * _LINES_AT_ONCE), new - 1)
    centres = ((2 * numbers + 1) * old).reshape(-1, _LINES_AT_ONCE, 1)
    taps = centres[:, :1] // (2 * new) - reach + torch.arange(divided_up(_LINES_AT_ONCE * old, new) + 2 * reach + 1)

    distances = distance((2 * taps + 1) * new, centres).float() / (2 * larger)
    weights = kernel(distances) * ((taps >= 0) & (taps < old))
    weights = weights / weights.sum(-1, keepdim=True)
    units = torch.tensor([2.0**bits for bits in range(23)])
    unit = (units * (weights.amax((0, 1, 2)) * units < _LARGEST_WEIGHT)).amax(0)
    weights = (weights * unit).round()

    gathered = lines[least(taps[:, 0].clamp(min=0), old - 1)]
    sums = weights @ gathered.float()
    return (sums / unit + 0.5).floor().clamp(0, 255).byte().flatten(0, 1)[:new]


def _placed(image: torch.Tensor, old: Size, step: Place) -> torch.Tensor:
    down = torch.arange(step.size.height) - step.corner.height
    across = torch.arange(step.size.width) - step.corner.width
    is_inside = ((down >= 0) & (down < old.height))[:, None] & ((across >= 0) & (across < old.width))
    moved = image.index_select(0, least(down.clamp(min=0), old.height - 1))
    moved = moved.index_select(1, least(across.clamp(min=0), old.width - 1))
    return torch.where(is_inside[:, :, None], moved, torch.tensor(step.fill, dtype=torch.uint8))


def normalized(image: torch.Tensor, values: Values, *, in_bf16: bool, axes_after_colour: int) -> torch.Tensor:
    by_colour = [-1] + [1] * axes_after_colour
    factor = 1.0 if values.get("do_rescale") is False else float(values.get("rescale_factor") or 1 / 255)
    normalizes = values.get("do_normalize") is not False
    mean = torch.tensor(values.get("image_mean") if normalizes else 0.0, dtype=torch.float32)
    deviation = torch.tensor(values.get("image_std") if normalizes else 1.0, dtype=torch.float32)
    if not in_bf16:
        return (image.float() - (mean / factor).reshape(by_colour)) / (deviation / factor).reshape(by_colour)
    levels = (torch.arange(256)[:, None].bfloat16() * factor - mean.bfloat16()) / deviation.bfloat16()
    # A constant, since a runtime would compute those steps in its own precision.
    table = torch.tensor(levels.float().expand(256, 3).numpy(force=True).flatten().tolist())
    return table[image.long() * 3 + torch.arange(3).reshape(by_colour)]
