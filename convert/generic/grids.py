"""transformers' helpers for grids of patches, without their loops over images and windows."""

from collections.abc import Callable
from typing import Any

import torch

from .traceable import owners, places_of


def _places(grids: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """For each element of all grids: where its grid starts, its number there, and the grid's height and width."""
    counts = grids[:, 1] * grids[:, 2]
    ends = counts.cumsum(0)
    image = owners(ends, counts.sum())
    start = (ends - counts)[image]
    return start, torch.arange(counts.sum()) - start, grids[:, 1][image], grids[:, 2][image]


def position_ids(
    grid_thw: torch.Tensor, spatial_merge_size: Any, include_temporal: bool = False, kwargs: Any = None
) -> torch.Tensor:
    """The line and the column of each patch, where the patches of one token stand together."""
    merge = spatial_merge_size[0] if torch.is_tensor(spatial_merge_size) else spatial_merge_size
    _, number, _, width = _places(grid_thw)
    token = number // merge**2
    line = token // (width // merge) * merge + number // merge % merge
    column = token % (width // merge) * merge + number % merge
    return torch.stack([torch.zeros_like(line), line, column] if include_temporal else [line, column], -1)


def window_index(
    grid_thw: torch.Tensor, spatial_merge_size: int, window_size: int, patch_size: int, kwargs: Any = None
) -> tuple[torch.Tensor, torch.Tensor]:
    """The tokens in the order of their windows, and the patch at which each window starts."""
    side = window_size // spatial_merge_size // patch_size
    start, number, height, width = _places(grid_thw // torch.tensor([1, spatial_merge_size, spatial_merge_size]))
    line = number // width
    column = number % width
    top = line - line % side
    left = column - column % side
    within = (line - top) * (width - left).clamp(max=side) + column - left
    destination = start + top * width + left * (height - top).clamp(max=side) + within
    order = torch.zeros_like(number).scatter(0, destination, start + number)
    starts = torch.cat([within[order], torch.zeros(1, dtype=torch.int64)]) == 0
    bounds = places_of(starts) * spatial_merge_size**2
    return order, torch.cat([bounds[:1], bounds])  # with an empty window, so that there are always several


def helpers(true_grids: torch.Tensor | None = None, merge: int = 1) -> dict[str, Callable[..., Any]]:
    """With `true_grids`, they pass over the grid that the model gives them, and take patches token by token."""
    from transformers import vision_utils

    if true_grids is None:
        return {"get_vision_position_ids": position_ids, "get_vision_window_index": window_index}

    def interpolation(_: torch.Tensor, **options: Any) -> Any:
        options["spatial_merge_size"] = merge
        return vision_utils.get_vision_interpolation_indices_and_weights(true_grids, **options)

    return {
        "get_vision_position_ids": lambda *_, **__: position_ids(true_grids, merge),
        "get_vision_attention_seqlens": lambda *_, **__: (vision_utils.get_vision_cu_seqlens(true_grids), 0),
        "get_vision_interpolation_indices_and_weights": interpolation,
    }
