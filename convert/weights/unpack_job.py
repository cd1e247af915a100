"""Save a GPTQ or AWQ checkpoint as one of floats, which transformers runs without a quantizer's package."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from vlmconvert.core.progress import Step
from vlmconvert.core.worker_messages import Emit

from .packed_reader import PackedReader
from .shards import save_shards


@dataclass(frozen=True)
class Unpack:
    weights: PackedReader
    output: Path


def unpack(request: Unpack, emit: Emit[Step]) -> None:
    import torch

    tensors = request.weights.tensors.values()

    def results() -> Iterator[tuple[str, Any]]:
        for done, tensor in enumerate(tensors):
            emit(Step("Unpacking the weights", done, len(tensors), "tensors"))
            data = torch.tensor(request.weights.stretch(tensor, 0, tensor.count).view(np.uint8))
            yield tensor.name, data.view(getattr(torch, tensor.dtype.torch_name)).reshape(tensor.shape)

    save_shards(results(), request.output)
