"""How much the answers depend on each linear layer's output: for each token, and in each direction.

A random change of the logits, with the covariance of the KL divergence's curvature, is sent back through the source.
"""

from dataclasses import dataclass
from typing import Any

import torch

from .answers import Report
from .decoder import Layer, StreamedDecoder
from .passages import Chunk, Chunks
from .spill import Spill

_WIDEST_OUTPUT = 6144
"""For a wider one the directions would take too much memory and time, and all count alike."""
_MLP_READERS = 2
"""Their outputs pass a gate one by one, so that no error there makes up for another."""


@dataclass(frozen=True)
class Sensitivity:
    tokens: list[Any]
    """For each chunk, the length of each token's gradient."""
    directions: Any
    """The gradients' covariance, or None."""


def _name(index: int) -> str:
    return f"sensitivity-{index}"


def sensitivities(spill: Spill, index: int) -> list[Sensitivity]:
    """Of the attention's readers and writer, then the MLP's."""
    return [Sensitivity(*pair) for pair in spill.load(_name(index))]


def measure_sensitivities(decoder: StreamedDecoder, chunks: Chunks, spill: Spill, report: Report) -> None:
    depth = decoder.depth
    if spill.has(_name(0)):
        return
    for index in range(depth):
        report(index, 3 * depth)
        if not spill.has(f"passed-{index}"):
            layer = decoder.layer(index)
            for number, chunk in chunks:
                spill.save(f"input-{index + 1}-{number}", layer(_input(spill, index, number, chunk), chunk).bfloat16())
            spill.save(f"passed-{index}", True)
    if not spill.has(_name(depth - 1)):
        for number, chunk in chunks:
            spill.save(
                f"gradient-{depth}-{number}",
                _last_gradient(decoder, _input(spill, depth, number, chunk), chunk, number),
            )
    for index in reversed(range(depth)):
        report(3 * depth - 2 * index - 2, 3 * depth)
        if not spill.has(_name(index)):
            spill.save(_name(index), _back_through(decoder.layer(index), chunks, spill))
        spill.drop(f"gradient-{index + 1}-*")
        spill.drop(f"input-{index + 1}-*")


def _input(spill: Spill, index: int, number: int, chunk: Chunk) -> Any:
    return spill.load(f"input-{index}-{number}").float() if index else chunk.rows


def _last_gradient(decoder: StreamedDecoder, stream: Any, chunk: Chunk, seed: int) -> Any:
    chance = torch.Generator().manual_seed(seed)
    head = decoder.head()
    pulls = []
    for rows in stream[chunk.is_scored].split(128):
        chances = decoder.logits(rows).softmax(-1)
        change = chances.sqrt() * (2 * torch.randint(2, chances.shape, generator=chance, dtype=torch.int8) - 1).to(
            chances.device
        )
        change -= chances * change.sum(-1, keepdim=True)
        blocks = zip(change.to(decoder.precision).split(1024, 1), head.split(1024), strict=True)
        pulls.append(sum((part @ block.to(decoder.precision)).float() for part, block in blocks))
    with torch.enable_grad():
        stream.requires_grad_()
        return torch.autograd.grad(decoder.final_norm(stream[chunk.is_scored]), stream, torch.cat(pulls))[0]


def _back_through(layer: Layer, chunks: Chunks, spill: Spill) -> list[tuple[list[Any], Any]]:
    tokens: list[list[Any]] = [[] for _ in range(4)]
    directions: list[Any] = [None] * 4
    for number, chunk in chunks:
        start = _input(spill, layer.index, number, chunk).requires_grad_()
        stream = start
        outputs = []
        with torch.enable_grad():
            for side, half in enumerate(layer.halves):
                outputs.append(half.reader(half.norm(stream)))
                outputs.append(half.writer(layer.mix(side, chunk)(outputs[-1])))
                stream = half.added(stream, outputs[-1])
        *gradients, earlier = torch.autograd.grad(
            stream, [*outputs, start], spill.load(f"gradient-{layer.index + 1}-{number}")
        )
        spill.save(f"gradient-{layer.index}-{number}", earlier)
        for place, gradient in enumerate(gradients):
            lengths = gradient.norm(dim=1)
            tokens[place].append(lengths)
            if place != _MLP_READERS and gradient.shape[1] <= _WIDEST_OUTPUT:
                tempered = gradient / lengths.clamp(min=1e-20)[:, None].sqrt()  # or a few tokens would decide
                tempered = tempered.to(layer.mlp.reader.precision)
                covariance = (tempered.T @ tempered).float()
                directions[place] = covariance if directions[place] is None else directions[place] + covariance
    return list(zip(tokens, directions, strict=True))
