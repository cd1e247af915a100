"""A model that answers a sample, or reads a given answer and scores each token. Runs in workers."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np
from PIL.Image import Image

from vlmconvert.evaluation.said import Said
from vlmconvert.families import Array, Family
from vlmconvert.modeldir.prompts import Context
from vlmconvert.runtime.sessions import Answer, Load

Inputs = dict[str, Array]


@dataclass(frozen=True)
class ScoredModel:
    folder: Path
    family: Family
    processor: Path
    """The folder whose processor prepares the prompts. Both sides of a comparison get the same one."""
    is_checkpoint: bool = False
    is_streamed: bool = False
    """For a checkpoint: each layer's weights are read when it is called, and dropped again."""
    is_rotated: bool = False
    """Its image embeddings must be turned back before they are compared with the source's."""
    adapter: Path | None = None
    """For a checkpoint: PEFT runs this beside its weights."""
    trust_remote_code: bool = False
    graphs: Load | None = None
    """For a family whose processor is remote code, and whose graphs we can drive without it."""


@dataclass(frozen=True)
class ScoredAnswer:
    tokens: list[int]
    logits: Array
    """One row for each token: what the model expected in its place."""
    image_rows: Array
    """The embeddings that the language model got for the images."""


class Scorer(Protocol):
    context: Context
    """What comes before the question in `reply`, `answer` and `follow`."""

    def reply(self, text: str, images: Sequence[Image], most_tokens: int) -> Said:
        """As `answer`, but the text alone, so that a long one takes no memory for its scores."""

    def answer(self, text: str, images: Sequence[Image], most_tokens: int) -> ScoredAnswer:
        """Return the model's own greedy answer."""

    def follow(self, text: str, images: Sequence[Image], tokens: list[int]) -> ScoredAnswer:
        """Teacher-forced: the model is fed `tokens`, whatever it would have said."""

    def forget(self) -> None: ...

    def amend(self, answer: str) -> None: ...

    def say(self, text: str, images: Sequence[Image], max_new_tokens: int) -> Answer:
        """These three hold a conversation, as a `Session` does."""

    def decode(self, tokens: list[int]) -> str: ...


@dataclass
class Tap:
    """Stands between a scorer and its graphs. It notes what they are fed, and encodes each image once."""

    model: ScoredModel
    memo: Path
    fed: list[tuple[str, Inputs]] = field(default_factory=list)

    def note(self, submodel: str, inputs: Inputs) -> None:
        self.fed.append((submodel, {name: np.array(value) for name, value in inputs.items()}))

    def call(self, submodel: str, inputs: Inputs, compute: Callable[[Inputs], list[Array]]) -> list[Array]:
        self.note(submodel, inputs)
        # The folders of one comparison are made of links, so the file behind a link identifies the weights.
        weights = (self.model.folder / self.model.family.submodel(submodel).bin).stat()
        digest = hashlib.sha256(repr((submodel, weights.st_ino, weights.st_size, weights.st_mtime_ns)).encode())
        for name, value in sorted(self.fed[-1][1].items()):
            digest.update(f"{name}{value.shape}".encode() + value.tobytes())
        file = self.memo / f"{digest.hexdigest()}.npz"
        if not file.exists():
            self.memo.mkdir(exist_ok=True)
            np.savez(file, *compute(inputs))
        with np.load(file) as outputs:
            return list(outputs.values())
