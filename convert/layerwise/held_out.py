"""Score rounded weights against the source, on samples that they were not fitted to."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from .decoder import Layer, StreamedDecoder
from .fitting import with_rounded
from .passages import Chunks
from .rounding import Rounded
from .spill import Spill

Rounding = Callable[[Layer], dict[str, Rounded]]
_SCORED_AT_ONCE = 128


@dataclass(frozen=True)
class Reading:
    """A model's last hidden states for the answers' tokens."""

    decoder: StreamedDecoder
    streams: list[Any]


def read_through(decoder: StreamedDecoder, chunks: Chunks, spill: Spill, rounding: Rounding | None = None) -> Reading:
    for index in range(decoder.depth):
        layer = decoder.layer(index)
        rounded = rounding(layer) if rounding else {}
        attention, mlp = (
            replace(half, reader=with_rounded(half.reader, rounded), writer=with_rounded(half.writer, rounded))
            for half in layer.halves
        )
        layer = replace(layer, attention=attention, mlp=mlp)
        for number, chunk in chunks:
            spill.save(f"read-{number}", layer(spill.load(f"read-{number}") if index else chunk.rows, chunk))
    scored = [spill.load(f"read-{number}")[chunk.is_scored] for number, chunk in chunks]
    return Reading(decoder, [part for rows in scored for part in rows.split(_SCORED_AT_ONCE)])


def mean_divergence(source: Reading, other: Reading) -> float:
    """KL(source || other) for each token, in nats."""
    total = 0.0
    for theirs, ours in zip(source.streams, other.streams, strict=True):
        expected = source.decoder.logits(theirs).log_softmax(-1)
        total += float((expected.exp() * (expected - other.decoder.logits(ours).log_softmax(-1))).sum())
    return total / sum(map(len, source.streams))
