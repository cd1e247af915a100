"""Save a checkpoint with its norms folded in and its residual stream and value heads rotated. It computes the same."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from vlmconvert.core.progress import Step
from vlmconvert.core.textfiles import read_json_object
from vlmconvert.core.worker_messages import Emit
from vlmconvert.families import Family
from vlmconvert.kinds import WeightFormat
from vlmconvert.modeldir.files import CONFIG
from vlmconvert.modeldir.rotation import rotated

from ..source.decoder_tensors import DecoderTensors, decoder_tensors
from ..source.tensor_names import output_layer_name
from ..source.tensors import Tensor
from ..source.weight_files import tensors_in
from ..weights.shards import changed_type, save_shards
from ..weights.tensor_reader import TensorReader
from .shape import DecoderShape, read_shape

STAGE = "Rotating the language model"
_VALUES_AT_ONCE = 1 << 20
_FOLDED_NORM = 0.5
"""OpenVINO drops a multiplication by ones, and the graph is to keep its operations."""


@dataclass(frozen=True)
class Rotate:
    source: Path
    output: Path
    family: Family
    formats: dict[str, WeightFormat]
    """By submodel."""


@dataclass(frozen=True)
class _Turn:
    """What happens to one tensor, in this order."""

    tensor: Tensor
    is_folded_norm: bool = False
    gain: Tensor | None = None
    """The weight of the norm before it."""
    stream_axis: int | None = None
    value_axis: int | None = None
    value_count: int = 0
    """How many of the last places on `value_axis` belong to value heads."""


def rotate(request: Rotate, emit: Emit[Step]) -> None:
    family = request.family
    tensors = tensors_in(request.source)
    shape = read_shape(read_json_object(request.source / CONFIG), family)
    turns = {tensor.name: _Turn(tensor) for tensor in tensors}
    turns |= _turns(tensors, decoder_tensors(tensors, family), shape)
    reader = TensorReader(request.source)

    def results() -> Iterator[tuple[str, Any]]:
        for done, (name, turn) in enumerate(turns.items()):
            emit(Step(STAGE, done, len(turns), "tensors"))
            yield name, _turned(turn, reader, shape.head_size, request.formats.get(family.owner_of(name).name))

    save_shards(results(), request.output)


def _turns(tensors: tuple[Tensor, ...], decoder: DecoderTensors, shape: DecoderShape) -> dict[str, _Turn]:
    facts = decoder.facts
    turns = [_Turn(decoder.table, stream_axis=-1), _Turn(decoder.final_norm, is_folded_norm=True)]
    turns += [_Turn(tensor, stream_axis=0) for tensor in tensors if re.search(facts.projections, tensor.name)]
    turns += [_Turn(tensor, stream_axis=-1) for tensor in tensors if re.search(facts.stream_rows, tensor.name)]
    for layer in decoder.layers:
        turns += _layer_turns(layer, decoder, shape)
    head = output_layer_name(decoder.table) if decoder.head is decoder.table else decoder.head.name
    return {turn.tensor.name: turn for turn in turns} | {
        head: _Turn(decoder.head, gain=decoder.final_norm, stream_axis=-1)
    }


def _layer_turns(layer: dict[str, Tensor], decoder: DecoderTensors, shape: DecoderShape) -> list[_Turn]:
    turns = {name: _Turn(tensor) for name, tensor in layer.items()}

    def change(name: str, **steps: Any) -> None:
        if name in turns:
            turns[name] = replace(turns[name], **steps)

    for part in decoder.facts.sublayers:
        change(f"{part.norm}.weight", is_folded_norm=True)
        for reader in part.readers:
            change(f"{reader}.weight", gain=layer[f"{part.norm}.weight"], stream_axis=-1)
        change(f"{part.writer}.weight", stream_axis=0)
        change(f"{part.writer}.bias", stream_axis=0)
    attention = decoder.facts.attention
    for kind in ("weight", "bias"):
        change(f"{attention.readers[-1]}.{kind}", value_axis=0, value_count=shape.kv_heads * shape.head_size)
    change(f"{attention.writer}.weight", value_axis=-1, value_count=shape.heads * shape.head_size)
    return list(turns.values())


def _turned(turn: _Turn, reader: TensorReader, head_size: int, weights: WeightFormat | None) -> Any:
    import torch

    stored = reader.view(turn.tensor)
    if turn.is_folded_norm:
        return torch.full_like(stored, _FOLDED_NORM)
    if turn == _Turn(turn.tensor):
        return stored
    result = torch.empty(stored.shape, dtype=getattr(torch, changed_type(turn.tensor, weights).torch_name))
    gain = reader.view(turn.gain).float() / _FOLDED_NORM if turn.gain else 1
    # A token table is too large to hold in f32, so it goes by rows.
    goes_by_rows = stored.ndim == 2 and turn.stream_axis == -1 and turn.value_axis is None
    rows = max(1, _VALUES_AT_ONCE // stored.shape[-1]) if goes_by_rows else len(stored)
    for block, place in zip(stored.split(rows), result.split(rows), strict=True):
        values = (block.float() * gain).numpy()
        if turn.stream_axis is not None:
            values = rotated(values.swapaxes(turn.stream_axis, -1)).swapaxes(turn.stream_axis, -1)
        if turn.value_axis is not None:
            heads = values.swapaxes(turn.value_axis, -1)[..., -turn.value_count :]
            heads[...] = rotated(heads.reshape(-1, head_size)).reshape(heads.shape)
        place.copy_(torch.from_numpy(values))
    return result
