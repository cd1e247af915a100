"""Samples as the language model reads them, joined into chunks of a bounded length."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, fields
from typing import Any

import torch

from ..plan.layerwise_samples import CHUNK_TOKENS
from .spill import Spill


@dataclass(frozen=True)
class Chunk:
    """One or more samples, end to end. Each tensor but `features` has the tokens on its first axis."""

    rows: Any
    positions: Any
    is_image: Any
    is_scored: Any
    """Whether the next token belongs to an answer."""
    features: Any
    """For each image token, what is added to it after each of the first layers."""
    lengths: list[int]


def joined(parts: list[Chunk]) -> Chunk:
    names = [field.name for field in fields(Chunk) if field.name != "lengths"]
    tensors = {name: torch.cat([getattr(part, name) for part in parts]) for name in names}
    return Chunk(**tensors, lengths=[length for part in parts for length in part.lengths])


def _packed(samples: Iterable[Chunk]) -> Iterator[Chunk]:
    waiting: list[Chunk] = []
    for sample in samples:
        if waiting and sum(len(part.rows) for part in (*waiting, sample)) > CHUNK_TOKENS:
            yield joined(waiting)
            waiting = []
        waiting.append(sample)
    if waiting:
        yield joined(waiting)


class Chunks:
    """They lie on disk, and are read one at a time."""

    def __init__(self, spill: Spill, name: str, samples: Iterable[Chunk]) -> None:
        self._spill = spill
        self._names: list[str] = []
        self.tokens = 0
        for chunk in _packed(samples):
            self._names.append(f"{name}-{len(self._names)}")
            spill.save(self._names[-1], asdict(chunk))
            self.tokens += len(chunk.rows)

    def __iter__(self) -> Iterator[tuple[int, Chunk]]:
        return ((number, Chunk(**self._spill.load(name))) for number, name in enumerate(self._names))
