"""Go through the layers, and fit each linear layer to the source's output, given what the rounded layers feed it.

Two residual streams wait on disk for each chunk: the source's, and the rounded model's.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import torch

from .answers import Report
from .decoder import Half, Layer, Linear, StreamedDecoder, project
from .finished import FinishedWeights
from .passages import Chunks
from .rounding import Moments, Rounded, fitted
from .sensitivity import Sensitivity, sensitivities
from .spill import Spill


@dataclass(frozen=True)
class Fitting:
    decoder: StreamedDecoder
    chunks: Chunks
    spill: Spill
    finished: FinishedWeights
    group_size: int
    ignored: Collection[str]
    """The tensors that stay as they are."""

    def run(self, report: Report) -> None:
        for index in range(self.decoder.depth):
            if not self.finished.has(index):
                report(index, self.decoder.depth)
                self.finished.save(index, self._fit_layer(self.decoder.layer(index)))
            self.spill.drop(f"streams-{2 * index}-*")
            self.spill.drop(f"streams-{2 * index + 1}-*")

    def _fit_layer(self, layer: Layer) -> dict[str, Rounded]:
        measured = sensitivities(self.spill, layer.index)
        rounded: dict[str, Rounded] = {}
        for side, half in enumerate(layer.halves):
            # 1. The readers should give what the source's give.
            reader = self._fit(
                half.reader, self._reader_moments(layer, side, measured[2 * side]), measured[2 * side], rounded
            )
            # 2. The writer should bring the stream to the source's, which also undoes earlier drift.
            moments = self._writer_moments(layer, side, reader, measured[2 * side + 1])
            writer = self._fit(half.writer, moments, measured[2 * side + 1], rounded)
            # 3. Both streams move on.
            self._advance(layer, side, replace(half, writer=writer))
        return rounded

    def _streams(self, layer: Layer, side: int, number: int, rows: Any) -> tuple[Any, Any]:
        place = 2 * layer.index + side
        return self.spill.load(f"streams-{place}-{number}") if place else (rows, rows)

    def _moments(self, rows: int, columns: int) -> Moments:
        return Moments(rows, columns, self.decoder.device, self.decoder.precision)

    def _reader_moments(self, layer: Layer, side: int, sensitivity: Sensitivity) -> Moments:
        half = layer.halves[side]
        width = half.reader.weights[0].shape[1]
        moments = self._moments(width, width)
        for (number, chunk), weights in zip(self.chunks, _token_weights(sensitivity), strict=True):
            source, ours = self._streams(layer, side, number, chunk.rows)
            wanted = half.norm(source)
            fed = half.norm(ours)
            moments.add(fed, wanted - fed, weights)
            written = half.writer(layer.mix(side, chunk)(half.reader(wanted)))
            source = half.added(source, written)
            # Behind a norm, the writer cannot reach the stream itself.
            self.spill.save(f"aim-{number}", (source, written if half.norm_after else source - ours))
        # The outputs fall short by the weights times the inputs' shortfall, so one product serves all tokens.
        moments.cross = torch.cat([project(moments.cross, weight) for weight in half.reader.weights], 1)
        return moments

    def _writer_moments(self, layer: Layer, side: int, reader: Linear, sensitivity: Sensitivity) -> Moments:
        half = layer.halves[side]
        moments = self._moments(*half.writer.weights[0].shape)
        for (number, chunk), weights in zip(self.chunks, _token_weights(sensitivity), strict=True):
            _, ours = self._streams(layer, side, number, chunk.rows)
            mixed = layer.mix(side, chunk)(reader(half.norm(ours)))
            _, wanted = self.spill.load(f"aim-{number}")
            moments.add(mixed, wanted - half.writer(mixed), weights)
            self.spill.save(f"mixed-{number}", mixed.to(self.decoder.precision))
        return moments

    def _advance(self, layer: Layer, side: int, half: Half) -> None:
        for number, chunk in self.chunks:
            _, ours = self._streams(layer, side, number, chunk.rows)
            source, _ = self.spill.load(f"aim-{number}")
            streams = source, half.added(ours, half.writer(self.spill.load(f"mixed-{number}")))
            if side:
                streams = layer.with_features(streams[0], chunk), layer.with_features(streams[1], chunk)
            self.spill.save(f"streams-{2 * layer.index + side + 1}-{number}", streams)

    def _fit(self, linear: Linear, moments: Moments, sensitivity: Sensitivity, rounded: dict[str, Rounded]) -> Linear:
        """Return the layers as they will be, and add those that were rounded to `rounded`."""
        if set(linear.names) <= set(self.ignored):
            return linear
        whole = fitted(torch.cat(linear.weights).float(), moments, sensitivity.directions, self.group_size)
        sizes = [len(part) for part in linear.weights]
        parts = zip(linear.names, whole.values.split(sizes), whole.scales.split(sizes), strict=True)
        rounded |= {name: Rounded(values, scales) for name, values, scales in parts if name not in self.ignored}
        return with_rounded(linear, rounded)


def with_rounded(linear: Linear, rounded: dict[str, Rounded]) -> Linear:
    pairs = zip(linear.names, linear.weights, strict=True)
    return replace(
        linear, weights=tuple(rounded[name].widened() if name in rounded else weight for name, weight in pairs)
    )


def _token_weights(sensitivity: Sensitivity) -> list[Any]:
    """The gradient's length and not its square, or a few tokens would decide."""
    mean = torch.cat(sensitivity.tokens).mean().clamp(min=1e-20)
    return [lengths / mean for lengths in sensitivity.tokens]
