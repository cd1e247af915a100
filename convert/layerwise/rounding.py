"""Round one matrix to symmetric int4, so that later weights make up for the errors of earlier ones."""

from dataclasses import dataclass
from typing import Any

import torch

from vlmconvert.core.errors import VlmconvertError
from vlmconvert.kinds import CHANNEL_WISE

_LOWEST = -8
_HIGHEST = 7
# Chosen on SmolVLM-256M, with samples that are neither probes nor calibration samples.
_LEAST_DAMPING = 0.05
_DAMPING = 0.6
_CAUTION = 4.0
_ROW_DAMPING = 0.4
_ROW_BLOCKS = 6
_ROOM = 1.05
_COLUMNS_AT_ONCE = 64
_GRAM_BLOCK = 1024
_CLIPPINGS = torch.linspace(1.0, 0.45, 12).tolist()


@dataclass(frozen=True)
class Rounded:
    values: Any
    """int8, as rows by groups by columns."""
    scales: Any
    """f16, as rows by groups by one."""

    def widened(self) -> Any:
        return (self.values * self.scales.float()).flatten(1)


class Moments:
    """What least squares needs to know of a linear layer's inputs, and of how far its outputs fall short."""

    def __init__(self, rows: int, columns: int, device: str, precision: Any = torch.float32) -> None:
        self.gram = torch.zeros(columns, columns, device=device)
        """Only its lower triangle of blocks is filled."""
        self.cross = torch.zeros(columns, rows, device=device)
        self.tokens = 0
        self._precision = precision

    def add(self, inputs: Any, shortfall: Any, weights: Any) -> None:
        weighted = (inputs * weights[:, None]).to(self._precision).T.contiguous()
        inputs = inputs.to(self._precision)
        for start in range(0, len(self.gram), _GRAM_BLOCK):
            block = slice(start, start + _GRAM_BLOCK)
            self.gram[start:, block] += weighted[start:] @ inputs[:, block]
        self.cross += weighted @ shortfall.to(self._precision)
        self.tokens += len(inputs)

    def take_gram(self) -> Any:
        gram, self.gram = self.gram, None
        for start in range(0, len(gram), _GRAM_BLOCK):
            end = start + _GRAM_BLOCK
            gram[start:end, end:] = gram[end:, start:end].T
        return gram


def plainly_rounded(weight: Any, group_size: int) -> Rounded:
    """As a build without `layerwise` rounds."""
    groups = weight.float().unflatten(1, (-1, _columns_in_group(weight, group_size)))
    scales = _safe(_extremes(groups) / _LOWEST)
    return Rounded((groups / scales).round_().clamp_(_LOWEST, _HIGHEST).to(torch.int8), scales)


def fitted(weight: Any, moments: Moments, directions: Any, group_size: int) -> Rounded:
    """Minimize the outputs' squared error, plus a little of the weights' own. `directions` weighs the outputs."""
    gram = moments.take_gram()
    order = gram.diagonal().argsort()
    shortfall = moments.cross[order]
    importance = gram.diagonal().clone()
    gram = gram[order]
    gram = gram[:, order]
    # With few tokens for its columns, a fit learns the samples and not the layer.
    scarcity = len(gram) / max(1, moments.tokens)
    factor = _damped_factor(gram, _LEAST_DAMPING + _DAMPING * scarcity)
    del gram
    for triangle, is_upper in ((factor, False), (factor.T, True)):
        shortfall = torch.linalg.solve_triangular(triangle, shortfall, upper=is_upper)
    target = weight + shortfall[order.argsort()].T / (1 + _CAUTION * scarcity)
    del shortfall
    factor /= factor.diagonal().clone()
    return _by_rows(target, importance, order, factor, directions, _columns_in_group(weight, group_size))


def _columns_in_group(weight: Any, group_size: int) -> int:
    return int(weight.shape[1]) if group_size == CHANNEL_WISE else group_size


def _damped_factor(matrix: Any, damping: float) -> Any:
    """The lower Cholesky factor. The matrix is damped in place, and further if rounding has made it indefinite."""
    added = damping * matrix.diagonal().mean().clamp(min=1e-20)
    for _ in range(6):
        matrix.diagonal().add_(added)
        factor, failed = torch.linalg.cholesky_ex(matrix)
        if not failed:
            return factor
        added *= 10
    raise VlmconvertError("The source's activations hold NaN or infinity.", "Check the checkpoint.")


def _by_rows(target: Any, importance: Any, order: Any, feedback: Any, directions: Any, group_size: int) -> Rounded:
    """Blocks of rows go from last to first, and each makes up for those before it in the directions that matter."""
    rows = len(target)
    size = rows if directions is None else -(-rows // _ROW_BLOCKS)
    row_order = torch.arange(rows, device=target.device)
    if directions is not None:
        row_order = directions.diagonal().argsort()
        row_factor = _damped_factor(directions[row_order][:, row_order], _ROW_DAMPING)
    errors = torch.empty_like(target) if directions is not None else None
    values = torch.empty(rows, target.shape[1] // group_size, group_size, dtype=torch.int8, device=target.device)
    scales = torch.empty(*values.shape[:2], 1, dtype=torch.float16, device=target.device)
    for start in reversed(range(0, rows, size)):
        end = start + size
        chosen = row_order[start:end]
        aim = target[chosen]
        if errors is not None and end < rows:
            pull = row_factor[end:, start:end].T @ errors[end:]
            aim += torch.linalg.solve_triangular(row_factor[start:end, start:end].T, pull, upper=True)
        block = _by_columns(aim, _searched_scales(aim, importance, group_size), order, feedback)
        values[chosen] = block.values
        scales[chosen] = block.scales
        if errors is not None:
            errors[start:end] = target[chosen] - block.widened()
    return Rounded(values, scales)


def _by_columns(target: Any, scales: Any, order: Any, feedback: Any) -> Rounded:
    """The columns with the largest inputs go first. The scales are fixed, so that order never reaches the graph."""
    columns = len(order)
    groups = (order // (columns // scales.shape[1])).tolist()
    steps = scales[..., 0].float().T.contiguous()
    errors = target.T[order]  # a row holds its target until it is rounded
    values = torch.empty_like(errors, dtype=torch.int8)
    for start in reversed(range(0, columns, _COLUMNS_AT_ONCE)):
        end = min(start + _COLUMNS_AT_ONCE, columns)
        aims = torch.addmm(errors[start:end], feedback[end:, start:end].T, errors[end:])
        within = feedback[start:end, start:end].T.contiguous()
        for column in reversed(range(start, end)):
            place = column - start
            step = steps[groups[column]]
            aim = aims[place].addmv_(errors[column + 1 : end].T, within[place, place + 1 :])
            errors[column].addcmul_(aim.div_(step).round_().clamp_(_LOWEST, _HIGHEST), step, value=-1)
        values[start:end] = aims
    return Rounded(values[order.argsort()].T.unflatten(1, (scales.shape[1], -1)), scales)


def _extremes(groups: Any) -> Any:
    return groups.gather(-1, groups.abs().argmax(-1, keepdim=True))


def _safe(scales: Any) -> Any:
    """In f16, and never zero."""
    tiny = torch.finfo(torch.float16).smallest_normal / 64
    return torch.where(scales.abs() < tiny, tiny, scales).half()


def _searched_scales(weight: Any, importance: Any, group_size: int) -> Any:
    """Clipping a group's largest weights makes the steps finer for all others."""
    importance = importance.view(-1, group_size)
    found = []
    for groups in weight.unflatten(1, (-1, group_size)).split(max(1, (1 << 18) // weight.shape[1])):
        candidates = _safe(_extremes(groups) / _LOWEST * groups.new_tensor(_CLIPPINGS)).float()
        losses = [
            (groups / scale)
            .round_()
            .clamp_(_LOWEST, _HIGHEST)
            .mul_(scale)
            .sub_(groups)
            .square_()
            .mul_(importance)
            .sum(-1)
            for scale in candidates.split(1, -1)
        ]
        found.append(candidates.gather(-1, torch.stack(losses, -1).argmin(-1, keepdim=True)))
    return _safe(torch.cat(found) * _ROOM)  # the feedback widens the weights
