"""The time, memory and disk that layerwise rounding takes."""

import functools
import time
from dataclasses import dataclass

from vlmconvert.runtime.devices import this_cpu

from ..source.decoder_tensors import DecoderTensors, decoder_tensors
from ..source.model import Source
from .fit_samples import FitSamples
from .layerwise_samples import CHUNK_TOKENS, HELD_OUT_EVERY

_PATCHES = 1024
"""Of a built-in sample's image."""
# Fitted to the measurements in docs/performance.md.
_SHARE_OF_PEAK_SPEED = 0.35
_GAIN_OF_BF16 = 2.0
_OPERATIONS_TO_WIDEN = 30
_ATTENTION_PASSES = 7
_LIBRARIES = 700e6
_COPIES_OF_MLP = 3
_CHUNK_BYTES_PER_VALUE = 23.5


@dataclass(frozen=True)
class LayerwiseCost:
    products: float
    """The operations of the matrix products over tokens, which take bf16 where the CPU has it."""
    others: float
    """Those of solving, whose few large products run at the CPU's full speed."""
    memory: int
    disk: int

    @property
    def seconds(self) -> float:
        """On this machine's CPU."""
        gain = _GAIN_OF_BF16 if this_cpu().has_bf16 else 1
        return (self.products / (gain * _SHARE_OF_PEAK_SPEED) + self.others) / _peak_speed()


@functools.cache
def _peak_speed() -> float:
    """Operations a second, in the quickest of a few matrix products."""
    import numpy as np

    matrix = np.ones((1024, 1024), np.float32)
    product = np.empty_like(matrix)
    times = []
    for _ in range(16):
        start = time.perf_counter()
        np.matmul(matrix, matrix, out=product)
        times.append(time.perf_counter() - start)
    return 2 * len(matrix) ** 3 / min(times)


def _matrices(decoder: DecoderTensors) -> list[tuple[int, int]]:
    """The rows and columns of what one layer fits: the readers and the writer of each half."""
    layer = decoder.layers[0]
    groups = [names for part in decoder.facts.sublayers for names in (part.readers, (part.writer,))]
    shapes = [[layer[f"{name}.weight"].shape for name in names] for names in groups]
    return [(sum(shape[0] for shape in group), group[0][1]) for group in shapes]


def layerwise_cost(source: Source, reading: FitSamples) -> LayerwiseCost:
    """If every answer takes all the tokens that it may."""
    decoder = decoder_tensors(source.tensors, source.family)
    matrices = _matrices(decoder)
    depth = len(decoder.layers)
    weights = depth * sum(rows * columns for rows, columns in matrices)
    head = decoder.head.count
    vision = sum(tensor.count for tensor in source.tensors if not source.owner_of(tensor).takes_tokens)
    samples = reading.count
    steps = reading.answer_tokens
    images = reading.small_images * samples
    answers = samples * steps
    tokens = samples * reading.prompt_tokens + answers
    fitted = tokens * (1 - 1 / HELD_OUT_EVERY)

    encoding = 2 * vision * _PATCHES * images
    answering = 2 * weights * tokens + 2 * head * answers + _OPERATIONS_TO_WIDEN * steps * (weights + head)
    passes = 12 * weights * fitted + 6 * weights * (tokens - fitted) + 4 * head * answers
    attending = _ATTENTION_PASSES * 4 * depth * matrices[1][1] * tokens * (reading.prompt_tokens + steps)
    moments = depth * fitted * sum(columns**2 for _, columns in matrices)
    solving = depth * sum(columns**2 * (columns / 3 + 3 * rows) for rows, columns in matrices)

    attention_outputs, width = matrices[0]
    inner = matrices[-1][1]
    chunk = _CHUNK_BYTES_PER_VALUE * inner * max(CHUNK_TOKENS, reading.longest_prompt + steps)
    fitting_memory = 8 * inner**2 + _COPIES_OF_MLP * 12 * inner * width + chunk
    per_token = 2 * depth * max(width, attention_outputs - matrices[1][1]) + 4 * inner + 40 * width
    directions = 4 * depth * (attention_outputs**2 + 2 * width**2)
    return LayerwiseCost(
        products=encoding + answering + passes + attending + moments,
        others=solving,
        memory=int(_LIBRARIES + max(fitting_memory, 2 * vision + head, 6 * head)),
        disk=int(tokens * per_token + directions + weights),
    )
