"""The rounded weights of each layer, on disk in the form that a graph's .bin holds them."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from vlmconvert.families import Array

from ..compress.kernels import packed

if TYPE_CHECKING:
    from .rounding import Rounded

VALUES = "/values"
SCALES = "/scales"


@dataclass(frozen=True)
class FinishedWeights:
    folder: Path

    def file(self, index: int) -> Path:
        return self.folder / f"layer-{index}.npz"

    def has(self, index: int) -> bool:
        return self.file(index).exists()

    def save(self, index: int, rounded: dict[str, "Rounded"]) -> None:
        arrays: dict[str, Any] = {}
        for name, weight in rounded.items():
            arrays[name + VALUES] = packed(weight.values.cpu().numpy().view(np.uint8))
            arrays[name + SCALES] = weight.scales.cpu().numpy()
        partial = self.folder / "partial.npz"
        np.savez(partial, **arrays)
        partial.replace(self.file(index))

    def array(self, index: int, name: str) -> Array:
        with np.load(self.file(index)) as arrays:
            return np.asarray(arrays[name])

    def layers_by_tensor(self) -> dict[str, int]:
        layers: dict[str, int] = {}
        for index in itertools.takewhile(self.has, itertools.count()):
            with np.load(self.file(index)) as arrays:
                layers |= {name.removesuffix(VALUES): index for name in arrays if name.endswith(VALUES)}
        return layers

    def load(self, index: int, device: str) -> dict[str, "Rounded"]:
        import torch

        from .rounding import Rounded

        rounded = {}
        with np.load(self.file(index)) as arrays:
            for name in (key.removesuffix(VALUES) for key in arrays if key.endswith(VALUES)):
                scales = torch.from_numpy(arrays[name + SCALES]).to(device)
                pairs = torch.from_numpy(arrays[name + VALUES].view(np.int8)).to(device)
                values = torch.stack([pairs << 4 >> 4, pairs >> 4], -1)
                rounded[name] = Rounded(values.view(*scales.shape[:2], -1), scales)
        return rounded
