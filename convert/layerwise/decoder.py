"""A language model that holds no weights: each layer is read from the checkpoint when it is asked for."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn import functional

from vlmconvert.families import Sublayer

from ..source.decoder_tensors import DecoderTensors
from ..source.tensors import Tensor
from .passages import Chunk
from .shape import DecoderShape

Mix = Callable[[Any], Any]

ACTIVATIONS: dict[str, Mix] = {
    "silu": functional.silu,
    "gelu_pytorch_tanh": functools.partial(functional.gelu, approximate="tanh"),
}
_WIDENED_AT_ONCE = 1 << 20


def project(inputs: Any, weight: Any) -> Any:
    """In the type of `inputs`. The weight is converted a block at a time, so no copy of it is held."""
    if weight.dtype == inputs.dtype or weight.is_cuda:
        return inputs @ weight.to(inputs.dtype).T
    blocks = weight.split(max(64, _WIDENED_AT_ONCE // weight.shape[1]))
    return torch.cat([inputs @ block.to(inputs.dtype).T for block in blocks], -1)


@dataclass(frozen=True)
class Linear:
    """Linear layers that read the same input."""

    names: tuple[str, ...]
    weights: tuple[Any, ...]
    bias: Any
    precision: Any
    """Of its matrix products. Its result is f32 either way."""

    def __call__(self, inputs: Any) -> Any:
        inputs = inputs.to(self.precision)
        return torch.cat([project(inputs, weight) for weight in self.weights], -1) + self.bias


@dataclass(frozen=True)
class Half:
    """The attention or the MLP of one layer."""

    norm: Mix
    reader: Linear
    writer: Linear
    norm_after: Mix | None

    def added(self, stream: Any, written: Any) -> Any:
        return stream + (self.norm_after(written) if self.norm_after else written)

    def __call__(self, stream: Any, mix: Mix) -> Any:
        return self.added(stream, self.writer(mix(self.reader(self.norm(stream)))))


class StreamedDecoder:
    def __init__(
        self,
        tensors: DecoderTensors,
        shape: DecoderShape,
        view: Callable[[Tensor], Any],
        device: str,
        precision: Any = torch.float32,
    ) -> None:
        self.tensors = tensors
        self.shape = shape
        self.device = device
        self.precision = precision
        self.depth = len(tensors.layers)
        self._view = view

    def _read(self, tensor: Tensor) -> Any:
        return self._view(tensor).to(self.device)

    def _norm(self, tensor: Tensor) -> Mix:
        gain = self._read(tensor).float() + self.tensors.facts.norm_offset
        return lambda values: functional.rms_norm(values, gain.shape, gain, self.shape.epsilon)

    def norm_in(self, index: int, name: str) -> Mix | None:
        tensor = self.tensors.layers[index].get(f"{name}.weight")
        return self._norm(tensor) if tensor else None

    def _linear(self, index: int, names: tuple[str, ...]) -> Linear:
        layer = self.tensors.layers[index]
        tensors = [layer[f"{name}.weight"] for name in names]
        biases = [
            self._read(bias).float()
            if (bias := layer.get(f"{name}.bias"))
            else torch.zeros(tensor.shape[0], device=self.device)
            for name, tensor in zip(names, tensors, strict=True)
        ]
        return Linear(
            tuple(tensor.name for tensor in tensors), tuple(map(self._read, tensors)), torch.cat(biases), self.precision
        )

    def _half(self, index: int, part: Sublayer) -> Half:
        return Half(
            norm=self._norm(self.tensors.layers[index][f"{part.norm}.weight"]),
            reader=self._linear(index, part.readers),
            writer=self._linear(index, (part.writer,)),
            norm_after=self.norm_in(index, part.norm_after),
        )

    def layer(self, index: int) -> "Layer":
        facts = self.tensors.facts
        head_norms = self.norm_in(index, facts.query_norm), self.norm_in(index, facts.key_norm)
        return Layer(index, self._half(index, facts.attention), self._half(index, facts.mlp), head_norms, self.shape)

    def embed(self, ids: Any) -> Any:
        return self._view(self.tensors.table)[ids.cpu()].to(self.device).float() * self.shape.embedding_scale

    def final_norm(self, stream: Any) -> Any:
        return self._norm(self.tensors.final_norm)(stream)

    def head(self) -> Any:
        return self._read(self.tensors.head)

    def logits(self, stream: Any) -> Any:
        return project(self.final_norm(stream).to(self.precision), self.head()).float()


@dataclass(frozen=True)
class Layer:
    index: int
    attention: Half
    mlp: Half
    head_norms: tuple[Mix | None, Mix | None]
    """Of the queries and the keys."""
    shape: DecoderShape

    def heads(self, projected: Any, positions: Any) -> tuple[Any, Any, Any]:
        """Queries, keys and values, each as tokens by heads by channels."""
        shape = self.shape
        attending = shape.layers[self.index]
        queries, keys, values = projected.unflatten(1, (-1, shape.head_size)).split(
            [shape.heads, shape.kv_heads, shape.kv_heads], 1
        )
        angles = positions[:, None, list(shape.position_axes)] * projected.new_tensor(attending.frequencies)
        cosines = angles.cos() * attending.amplitude
        sines = angles.sin() * attending.amplitude

        def placed(heads: Any, norm: Mix | None) -> Any:
            first, second = (norm(heads) if norm else heads).chunk(2, -1)
            return torch.cat([first * cosines - second * sines, second * cosines + first * sines], -1)

        return placed(queries, self.head_norms[0]), placed(keys, self.head_norms[1]), values

    def attend(self, queries: Any, keys: Any, values: Any, chunk: Chunk) -> Any:
        """Each sample attends to itself alone."""
        by_head = (tensor.transpose(0, 1)[None].split(chunk.lengths, 2) for tensor in (queries, keys, values))
        mixed = []
        for query, key, value, is_image in zip(*by_head, chunk.is_image.split(chunk.lengths), strict=True):
            seen = functional.scaled_dot_product_attention(
                query, key, value, self._visible(is_image), scale=self.shape.score_scale, enable_gqa=True
            )
            mixed.append(seen[0].transpose(0, 1).flatten(1))
        return torch.cat(mixed)

    def _visible(self, is_image: Any) -> Any:
        places = torch.arange(len(is_image), device=is_image.device)
        distance = places[:, None] - places
        visible = (distance >= 0) & (distance < (self.shape.layers[self.index].window or len(places)))
        if self.shape.images_see_ahead:
            run = (~is_image).cumsum(0)
            visible |= is_image[:, None] & is_image & (run[:, None] == run)
        return visible

    def gate(self, projected: Any) -> Any:
        gate, up = projected.chunk(2, -1)
        return ACTIVATIONS[self.shape.activation](gate) * up

    def mix(self, side: int, chunk: Chunk) -> Mix:
        """What lies between the two projections of the attention, which is side 0, or of the MLP."""
        return self.gate if side else lambda projected: self.attend(*self.heads(projected, chunk.positions), chunk)

    @property
    def halves(self) -> tuple[Half, Half]:
        return self.attention, self.mlp

    def with_features(self, stream: Any, chunk: Chunk) -> Any:
        if self.index >= chunk.features.shape[1]:
            return stream
        return stream.index_add(0, chunk.is_image.nonzero()[:, 0], chunk.features[:, self.index])

    def __call__(self, stream: Any, chunk: Chunk) -> Any:
        for side, half in enumerate(self.halves):
            stream = half(stream, self.mix(side, chunk))
        return self.with_features(stream, chunk)
