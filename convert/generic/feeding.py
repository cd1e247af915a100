"""Turn an image into the inputs that a model's processor would give it, in steps that can be traced."""

import torch

from vlmconvert.families import Carried, Limits, Size, View
from vlmconvert.families.generic.arithmetic import Number
from vlmconvert.families.generic.native import NativeOrTiles, WithinArea
from vlmconvert.families.generic.pinpoints import ByPinpoints

from .pixels import applied, normalized

Inputs = dict[str, torch.Tensor]


def numbers(*values: Number) -> torch.Tensor:
    """`torch.tensor` would make constants of traced values."""
    return torch.stack([1 * value if torch.is_tensor(value) else torch.tensor(int(value)) for value in values])


def model_inputs(carried: Carried, image: torch.Tensor, size: Size, limits: Limits) -> tuple[Inputs, View]:
    cutting = carried.cutting
    view = cutting.view(size, limits)
    canvas = applied(view.steps, image, size, cutting.values)
    origin = (canvas, view.canvas) if view.overview_of_canvas else (image, size)
    overview = [applied(view.overview, *origin, cutting.values)] if view.overview else []

    if isinstance(cutting, WithinArea):
        cells = cutting.cells(view)
        squares = _normalized(carried, _tiles(canvas, cells, Size(cutting.step, cutting.step)).permute(0, 3, 1, 2), 2)
        return inputs_of_cells(carried, squares, numbers(1, cells.height, cells.width)[None], cells), view
    if isinstance(cutting, NativeOrTiles):
        return _padded_patches(
            carried, cutting, view, _normalized(carried, canvas), _normalized(carried, overview[0])
        ), view
    return _whole_tiles(carried, size, view, canvas, overview), view


def _normalized(carried: Carried, pixels: torch.Tensor, axes_after_colour: int = 0) -> torch.Tensor:
    """As late as can be, since the result takes four times the memory."""
    return normalized(
        pixels, carried.cutting.values, in_bf16=carried.packing.in_bf16, axes_after_colour=axes_after_colour
    )


def _tiles(image: torch.Tensor, grid: Size, tile: Size) -> torch.Tensor:
    cut = image.reshape(grid.height, tile.height, grid.width, tile.width, 3)
    return cut.transpose(1, 2).reshape(-1, tile.height, tile.width, 3)


def _whole_tiles(
    carried: Carried, size: Size, view: View, canvas: torch.Tensor, overview: list[torch.Tensor]
) -> Inputs:
    shapes = carried.packing.shapes
    tiles = canvas[None]
    if overview:
        parts = [_tiles(canvas, view.grid, view.overview[-1].size), overview[0][None]]
        tiles = torch.cat(parts[::-1] if view.overview_first else parts)[: view.images]
    tiles = _normalized(carried, tiles.permute(0, 3, 1, 2), 2)
    inputs = {"pixel_values": tiles[None] if len(shapes["pixel_values"]) == 5 else tiles}
    if len(shapes.get("pixel_attention_mask", ())) == 2:
        inputs["pixel_attention_mask"] = torch.ones(1, tiles.shape[0]) > 0
    if "image_sizes" in shapes:
        stated = size if isinstance(carried.cutting, ByPinpoints) else view.canvas
        inputs["image_sizes"] = numbers(stated.height, stated.width)[None]
    return inputs


def inputs_of_cells(carried: Carried, squares: torch.Tensor, grids: torch.Tensor, cells: Size | None) -> Inputs:
    """`squares` are those of the images' tokens, and `grids` count them. Only one image can be put in lines."""
    values = carried.cutting.values
    packing = carried.packing
    patch = values.count("patch_size")
    merge = values.count("merge_size")
    frames = values.count("temporal_patch_size", 1)
    patches = squares.reshape(-1, 3, merge, patch, merge, patch).permute(0, 2, 4, 1, 3, 5)
    if packing.in_lines and cells:
        patches = patches.reshape(cells.height, cells.width, merge, merge, -1).transpose(1, 2)
    patches = patches.reshape(-1, 3, 1, patch, patch).repeat(1, 1, frames, 1, 1)
    patches = patches.permute(0, *(1 + "cthw".index(axis) for axis in packing.patch_axes))
    inputs = {
        "pixel_values": patches.reshape(-1, *packing.shapes["pixel_values"][1:]),
        "image_grid_thw": grids * torch.tensor([1, merge, merge]),
    }
    if "image_merge_sizes" in packing.shapes:
        inputs["image_merge_sizes"] = torch.ones_like(grids[:, 0]) * merge
    return inputs


def _padded_patches(
    carried: Carried, cutting: NativeOrTiles, view: View, canvas: torch.Tensor, overview: torch.Tensor
) -> Inputs:
    """Each tile, and then the overview, as patches that are padded to one length."""
    _, length, width = carried.packing.shapes["pixel_values"]
    edge = cutting.values.count("encoder_patch_size")
    patch = Size(edge, edge)
    side = cutting.edge // edge
    count = view.images - 1
    squares = _tiles(canvas, view.grid, Size(cutting.edge, cutting.edge)).reshape(-1, cutting.edge, 3)
    tiles = _tiles(squares, Size(side, view.grid.width * view.grid.height * side), patch).reshape(-1, side**2, width)
    small = Size(*(length // edge for length in view.overview[-1].size))
    last = _tiles(overview, small, patch).reshape(1, -1, width)

    def padded(patches: torch.Tensor) -> torch.Tensor:
        return torch.cat([patches, torch.zeros(patches.shape[0], length, width)], 1)[:, :length]

    is_tile = torch.arange(view.images) < count
    shapes = torch.where(is_tile[:, None], torch.tensor([side, side]), numbers(small.height, small.width))
    order = torch.where(is_tile, torch.arange(view.images), view.grid.width * view.grid.height)
    return {
        "pixel_values": torch.cat([padded(tiles), padded(last)])[order],
        "spatial_shapes": shapes,
        "pixel_attention_mask": (torch.arange(length) < shapes.prod(1, keepdim=True)).int(),
    }
