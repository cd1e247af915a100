"""The steps of a fit, in order. Each goes on from its files if it was interrupted."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from vlmconvert.core.progress import Step
from vlmconvert.core.worker_messages import Emit
from vlmconvert.evaluation.agreement import HeldOut
from vlmconvert.modeldir.rotation import rotated_back

from ..plan.layerwise_samples import is_held_out
from ..source.decoder_tensors import decoder_tensors
from ..source.weight_files import tensors_in
from ..weights.tensor_reader import TensorReader
from .answers import Answering, Report, with_answers
from .decoder import Layer, StreamedDecoder
from .fitting import Fitting
from .held_out import mean_divergence, read_through
from .model import Fit
from .passages import Chunk, Chunks
from .rounding import Rounded, plainly_rounded
from .sensitivity import measure_sensitivities
from .shape import DecoderShape
from .spill import Spill


class Pipeline:
    def __init__(self, request: Fit, shape: DecoderShape, device: str, emit: Emit[Step]) -> None:
        self._request = request
        self._shape = shape
        self._device = device
        self._emit = emit
        self._spill = Spill(request.work, device)

    def run(self) -> HeldOut | None:
        request = self._request
        decoder = self._decoder(request.checkpoint)
        prompts = Chunks(self._spill, "prompts", self._prompts())
        answering = Answering(decoder, prompts, self._spill, request.answer_tokens)
        answering.read_prompts(self._report("Running the source on the samples", "layers"))
        answers = answering.write(request.stop_ids, self._report("Generating the source's answers", "steps"))

        def samples(held_out: bool) -> Iterator[Chunk]:
            numbered = enumerate(with_answers(decoder, self._prompts(), answers))
            return (sample for number, sample in numbered if is_held_out(number, len(answers)) == held_out)

        chunks = Chunks(self._spill, "fitted", samples(False))
        measure_sensitivities(
            decoder, chunks, self._spill, self._report("Measuring what the answers depend on", "steps")
        )
        fitting = Fitting(decoder, chunks, self._spill, request.finished, request.group_size, request.ignored)
        fitting.run(self._report("Rounding the language model", "layers"))

        self._emit(Step("Comparing with plain rounding"))
        return self._compare(decoder, Chunks(self._spill, "held-out", samples(True)))

    def _report(self, stage: str, unit: str) -> Report:
        place = " (CUDA)" if self._device == "cuda" else ""
        return lambda done, total: self._emit(Step(f"{stage}{place}", done, total, unit))

    def _decoder(self, checkpoint: Path) -> StreamedDecoder:
        precision = torch.bfloat16 if self._request.cpu_has_bf16 and self._device == "cpu" else torch.float32
        tensors = decoder_tensors(tensors_in(checkpoint), self._request.family)
        return StreamedDecoder(tensors, self._shape, TensorReader(checkpoint).view, self._device, precision)

    def _prompts(self) -> Iterator[Chunk]:
        for file in self._request.prompts:
            with np.load(file) as arrays:
                tensors = {name: torch.from_numpy(values).to(self._device) for name, values in arrays.items()}
            yield Chunk(**tensors, is_scored=torch.zeros_like(tensors["is_image"]), lengths=[len(tensors["rows"])])

    def _compare(self, decoder: StreamedDecoder, chunks: Chunks) -> HeldOut | None:
        """Plain rounding is of the source as it was, since rotation alone makes it worse."""
        request = self._request
        if not chunks.tokens:
            return None
        ours = read_through(
            decoder, chunks, self._spill, lambda layer: request.finished.load(layer.index, self._device)
        )
        if request.checkpoint != request.source:
            chunks = Chunks(self._spill, "unrotated", (_rotated_back(chunk) for _, chunk in chunks))
        unrotated = self._decoder(request.source)
        source = read_through(unrotated, chunks, self._spill)
        plain = read_through(unrotated, chunks, self._spill, self._plainly_rounded)
        return HeldOut(
            kl=mean_divergence(source, ours),
            plain_kl=mean_divergence(source, plain),
            samples=sum(len(chunk.lengths) for _, chunk in chunks),
            tokens=sum(map(len, source.streams)),
        )

    def _plainly_rounded(self, layer: Layer) -> dict[str, Rounded]:
        linears = [linear for half in layer.halves for linear in (half.reader, half.writer)]
        weights = {
            name: weight for linear in linears for name, weight in zip(linear.names, linear.weights, strict=True)
        }
        kept = weights.keys() - self._request.ignored
        return {name: plainly_rounded(weights[name], self._request.group_size) for name in kept}


def _rotated_back(chunk: Chunk) -> Chunk:
    def back(values: Any) -> Any:
        return torch.from_numpy(rotated_back(values.cpu().numpy()))

    return replace(chunk, rows=back(chunk.rows), features=back(chunk.features))
