"""Give the stream engine the weights of a model with its adapter, with no merged checkpoint on disk."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from vlmconvert.ir.floats import Array

from ..skeleton.reader import WeightReader
from ..source.adapter.changes import Change
from ..source.tensors import Tensor
from .merge_job import Merge, merged
from .tensor_reader import TensorReader

_KEPT = 2
"""The writer's threads can be at the end of one tensor and at the start of the next."""
_one_merge_at_a_time = threading.Lock()


@dataclass(frozen=True)
class MergingReader(WeightReader):
    adapter: Path
    changes: Mapping[str, Change]
    """Of the tensors that the adapter changes."""
    _recent: dict[str, Array] = field(default_factory=dict)

    def stretch(self, tensor: Tensor, start: int, count: int) -> Array:
        if tensor.name not in self.changes:
            return super().stretch(tensor, start, count)
        with _one_merge_at_a_time:
            if tensor.name not in self._recent:
                if len(self._recent) == _KEPT:
                    del self._recent[next(iter(self._recent))]
                self._recent[tensor.name] = self._merged(tensor)
            return self._recent[tensor.name][start : start + count]

    def _merged(self, tensor: Tensor) -> Array:
        import torch

        values = merged(self.changes[tensor.name], TensorReader(self.folder), TensorReader(self.adapter))
        flat: Array = values.reshape(-1).view(torch.uint8).numpy()
        return flat.view(tensor.dtype.storage)


def merging_reader(request: Merge) -> MergingReader:
    tensors = {change.result.name: change.result for change in request.changes}
    changes = {one.result.name: one for one in request.changes if one != Change(one.stored, one.stored)}
    return MergingReader(request.model, tensors, request.adapter, changes)
