"""Complex numbers as pairs of real tensors. OpenVINO 2026.4 converts some of torch's own to a wrong graph."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import torch


@dataclass(frozen=True)
class _Complex:
    """With what rotary positions need."""

    real: torch.Tensor
    imag: torch.Tensor

    def __mul__(self, other: "_Complex | float") -> "_Complex":
        if not isinstance(other, _Complex):
            return _Complex(self.real * other, self.imag * other)
        real = self.real * other.real - self.imag * other.imag
        return _Complex(real, self.real * other.imag + self.imag * other.real)

    def __getitem__(self, index: Any) -> "_Complex":
        return _Complex(self.real[index], self.imag[index])

    def to(self, _: torch.device) -> "_Complex":
        return self


@contextlib.contextmanager
def as_pairs() -> Iterator[None]:
    with (
        patch.object(torch, "polar", lambda length, angle: _Complex(length * angle.cos(), length * angle.sin())),
        patch.object(torch, "view_as_complex", lambda pairs: _Complex(pairs[..., 0], pairs[..., 1])),
        patch.object(torch, "view_as_real", lambda number: torch.stack([number.real, number.imag], -1)),
    ):
        yield
