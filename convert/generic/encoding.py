"""Call the vision encoder of any VLM, through its `get_image_features`, in a way that can be traced."""

import contextlib
import inspect
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
import transformers

from vlmconvert.families import Carried
from vlmconvert.families.generic.arithmetic import pick
from vlmconvert.families.generic.native import Native, NativeOrTiles
from vlmconvert.families.generic.pinpoints import ByPinpoints

from . import grids
from .feeding import Inputs
from .traceable import (
    functions_replaced,
    owners,
    places_of,
    sizes_as_tensors,
    spread,
    use_implementation,
    without_padding,
)

_NAME = "vlmconvert_flash"
"""With `flash` in it, an encoder hands over all its images and windows in one call, and does not loop over them."""


@dataclass
class _Attention:
    takes_one_image: bool
    padding: torch.Tensor | None
    layouts: dict[int, tuple[torch.Tensor, Any]] = field(default_factory=dict)
    """What all layers with the same bounds share, by the identity of those."""

    def attend(self, _: Any, query: Any, key: Any, value: Any, attention_mask: Any = None, **options: Any) -> Any:
        key, value = (spread(states, int(query.shape[1])) for states in (key, value))
        attend = partial(torch.nn.functional.scaled_dot_product_attention, scale=options.get("scaling"))
        bounds = options.get("cu_seq_lens_q")
        if bounds is not None and len(bounds) > 2:  # the example is one image, so these are its windows
            table, is_real, back = self._once(_windows, bounds, query.shape[2])
            windows = (states[0].transpose(0, 1)[table].transpose(1, 2) for states in (query, key, value))
            return attend(*windows, is_real[:, None, None]).transpose(1, 2).flatten(0, 1)[back][None], None
        mask = self.padding if attention_mask is None else attention_mask
        if bounds is not None and not self.takes_one_image:
            mask = self._once(_mask_of_images, bounds, query.shape[2])
        return attend(query, key, value, mask).transpose(1, 2).contiguous(), None

    def _once(self, make: Callable[[torch.Tensor, Any], Any], bounds: torch.Tensor, patches: Any) -> Any:
        if id(bounds) not in self.layouts:
            self.layouts[id(bounds)] = bounds, make(bounds, patches)
        return self.layouts[id(bounds)][1]


def _mask_of_images(bounds: torch.Tensor, patches: Any) -> torch.Tensor:
    image = owners(bounds[1:], patches)
    lines = pick(bounds[1] < patches, patches, 1)  # one image needs no square
    return (image[:lines, None] == image)[None, None]


def _windows(bounds: torch.Tensor, patches: Any) -> tuple[torch.Tensor, ...]:
    """A line of patches for each window, filled up to one length; which of them are real; and each patch's place."""
    starts = bounds[:-1].long()
    ends = bounds[1:].long()
    table = starts[:, None] + torch.arange((ends - starts).amax(0))
    is_real = table < ends[:, None]
    return table * is_real, is_real | (starts == ends)[:, None], places_of(is_real.flatten())


def image_rows(model: Any, carried: Carried, inputs: Inputs) -> torch.Tensor:
    """One row for each image token, with the features for later layers beside its embedding."""
    cutting = carried.cutting
    inputs = dict(inputs)
    padding = inputs["pixel_attention_mask"][:, None, None] > 0 if isinstance(cutting, NativeOrTiles) else None
    transformers.AttentionInterface.register(_NAME, _Attention(not carried.has_three_axes, padding).attend)
    in_decoder = set(model.get_decoder().modules())
    use_implementation((module for module in model.modules() if module not in in_decoder), "attn", _NAME)

    helpers = grids.helpers()
    if carried.has_three_axes and carried.packing.in_lines:
        # Lines that are one token wide stand in the order of tokens. So all images can pass as one narrow image.
        merge = cutting.values.count("merge_size")
        helpers = grids.helpers(inputs["image_grid_thw"], merge)
        lines = inputs["pixel_values"].shape[0] // merge
        inputs["image_grid_thw"] = (torch.tensor([1, 0, merge]) + torch.tensor([0, 1, 0]) * lines)[None]
    owner = model.base_model if hasattr(model.base_model, "get_image_features") else model
    with (
        sizes_as_tensors(),
        without_padding() if padding is None else contextlib.nullcontext(),
        functions_replaced(**helpers),
        _packing_left_to_us(owner, carried, inputs),
    ):
        taken = inspect.signature(owner.get_image_features).parameters
        output = owner.get_image_features(**{name: inputs[name] for name in inputs if name in taken}, return_dict=True)
    levels = [output.pooler_output, *(output.deepstack_features if carried.feature_levels else ())]
    width = int(model.get_input_embeddings().embedding_dim)
    flat = [(level if torch.is_tensor(level) else torch.cat(list(level))).reshape(-1, width) for level in levels]
    rows = torch.cat(flat, -1) if len(flat) > 1 else flat[0]
    return _joined(rows, owner.image_newline, carried, inputs["trimming"]) if "trimming" in inputs else rows


@contextlib.contextmanager
def _packing_left_to_us(owner: Any, carried: Carried, inputs: Inputs) -> Iterator[None]:
    if not isinstance(carried.cutting, ByPinpoints):
        yield
        return
    with (
        functions_replaced(image_size_to_num_patches=lambda **_: inputs["pixel_values"].shape[1]),
        patch.object(owner, "pack_image_features", lambda features, *_, **__: (features, None)),
    ):
        yield


def _joined(rows: torch.Tensor, line_end: torch.Tensor, carried: Carried, trimming: torch.Tensor) -> torch.Tensor:
    """The overview, and then the tiles as one picture without its padding, with a learned row after each line."""
    across, down, left, top, width, height, new_width, new_height = (trimming[index] for index in range(8))
    side = math.isqrt(carried.tile_rows)
    channels = int(rows.shape[-1])
    tiles = rows[carried.tile_rows :].reshape(down, across, side, side, channels)
    picture = tiles.permute(4, 0, 2, 1, 3).reshape(1, channels, down * side, across * side)
    picture = picture[:, :, top : top + height, left : left + width]
    lines = torch.nn.functional.interpolate(picture, [new_height, new_width], mode="bilinear")[0].permute(1, 2, 0)
    ends = line_end.expand(new_height, 1, channels)
    return torch.cat([rows[: carried.tile_rows], torch.cat([lines, ends], 1).reshape(-1, channels)])


@contextlib.contextmanager
def fixed_positions(model: Any, carried: Carried, example: Inputs) -> Iterator[None]:
    """Tiles of one size all look up the same positions. As constants, these cannot be rounded wrongly on a device."""
    if isinstance(carried.cutting, Native | NativeOrTiles):
        yield
        return
    looked_up = {}

    def note(table: Any, arguments: Any) -> None:
        ids = arguments[0]
        if ids.ndim == 2 and bool((ids == ids[:1]).all()):
            looked_up[table] = ids[:1].clone()

    with contextlib.ExitStack() as hooks:
        for table in (module for module in model.modules() if isinstance(module, torch.nn.Embedding)):
            hooks.enter_context(table.register_forward_pre_hook(note))
        image_rows(model, carried, example)
    with contextlib.ExitStack() as hooks:
        for table, ids in looked_up.items():
            hooks.enter_context(table.register_forward_pre_hook(lambda *_, ids=ids: (ids,)))
        yield
