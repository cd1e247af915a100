"""Tensors that wait on disk. A file appears whole or not at all, so work that is killed can go on from them."""

from pathlib import Path
from typing import Any

import torch


class Spill:
    def __init__(self, folder: Path, device: str) -> None:
        folder.mkdir(exist_ok=True)
        self.folder = folder
        self.device = device

    def has(self, name: str) -> bool:
        return (self.folder / name).exists()

    def save(self, name: str, value: Any) -> None:
        partial = self.folder / "partial"
        with partial.open("wb") as file:  # so that a full disk is an OSError
            torch.save(value, file)
        partial.replace(self.folder / name)

    def load(self, name: str) -> Any:
        return torch.load(self.folder / name, self.device, weights_only=True)

    def drop(self, pattern: str) -> None:
        for path in self.folder.glob(pattern):
            path.unlink()
