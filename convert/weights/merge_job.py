"""Apply an adapter's changes to its model, one tensor at a time, and save the result as a checkpoint."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.progress import Step
from vlmconvert.core.worker_messages import Emit
from vlmconvert.kinds import F32, FLOATS

from ..source.adapter.changes import Change, LowRank
from .packed_reader import PackedReader
from .shards import save_shards
from .tensor_reader import TensorReader


@dataclass(frozen=True)
class Merge:
    changes: tuple[Change, ...]
    """One for each tensor of the result. Most have no step."""
    model: Path
    adapter: Path
    output: Path
    packed: PackedReader | None = None
    """For a GPTQ or AWQ model, which has no adapter. transformers runs its floats without a quantizer's package."""


def merge(request: Merge, emit: Emit[Step]) -> None:
    model = request.packed or TensorReader(request.model)
    adapter = TensorReader(request.adapter)
    total = len(request.changes)

    def results() -> Iterator[tuple[str, Any]]:
        for done, change in enumerate(request.changes):
            emit(Step("Unpacking the weights" if request.packed else "Merging the adapter", done, total, "tensors"))
            yield change.result.name, merged(change, model, adapter)

    save_shards(results(), request.output)


def merged(change: Change, model: TensorReader | PackedReader, adapter: TensorReader) -> Any:
    import torch

    values = adapter.read(change.replacement) if change.replacement else model.read(change.stored)
    if change == Change(change.stored, change.stored) or not values.is_floating_point():
        return values
    values = values.float()
    if values.shape != change.result.shape:  # the vocabulary was resized
        rows = change.result.shape[0]
        values = torch.nn.functional.pad(values[:rows], (0, 0, 0, max(0, rows - len(values))))
    if change.token_rows:
        trained, indices = change.token_rows
        values[list(indices)] = adapter.read(trained).float()
    if change.low_rank:
        values = _with_low_rank(values, change.low_rank, adapter)
    if change.addend:
        addend, scale = change.addend
        values += adapter.read(addend).float() * scale
    saved_as = change.result.dtype if change.result.dtype in FLOATS else F32
    values = values.to(getattr(torch, saved_as.torch_name)).contiguous()
    if not values.isfinite().all():
        message = f"With the adapter, {change.result.name} holds NaN or infinity."
        raise VlmconvertError(message, "The adapter is damaged, or its training diverged.")
    return values


def _with_low_rank(weight: Any, low_rank: LowRank, adapter: TensorReader) -> Any:
    up = adapter.read(low_rank.up).float().flatten(1)
    down = adapter.read(low_rank.down).float().flatten(1)
    matrix = weight.T if low_rank.is_table else weight.flatten(1)
    if low_rank.start:
        matrix -= _initial_part(matrix, low_rank, rank=len(down))
    matrix += (up @ down) * low_rank.scale
    if low_rank.magnitude:  # DoRA: the sum gives each output its direction, and this its length
        matrix *= adapter.read(low_rank.magnitude).float().reshape(-1, 1) / matrix.norm(dim=1, keepdim=True)
    return matrix.T if low_rank.is_table else matrix.reshape(weight.shape)


def _initial_part(matrix: Any, low_rank: LowRank, rank: int) -> Any:
    """What the adapter began as, and the frozen weight was trained without."""
    import torch

    if low_rank.start == "olora":
        orthogonal, triangular = torch.linalg.qr(matrix)
        return (orthogonal[:, :rank] @ triangular[:rank]) * low_rank.scale
    left, singular, right = torch.linalg.svd(matrix, full_matrices=False)
    return (left[:, :rank] * singular[:rank]) @ right[:rank]
