"""A submodel on its way from an exporter to the writer, and how a whole graph becomes one."""

import math
from dataclasses import dataclass
from pathlib import Path

from vlmconvert.ir.graph import parse_graph
from vlmconvert.ir.weights import parameter_name, weights_of

from ..source.tensor_names import tensor_behind
from ..source.tensors import Tensor
from .model import Binding, Skeleton
from .reader import WeightReader


@dataclass(frozen=True)
class Traced:
    xml: Path
    """A skeleton, under the name of the submodel's file."""
    weights: WeightReader
    key: str | None = None
    """Stands for all that the skeleton depends on. Without one, nothing that is made from it is cached."""


def split(xml: Path, bin: Path, folder: Path, known: tuple[Tensor, ...] = ()) -> Traced:
    """Write a whole graph's skeleton to `folder`. Its own .bin then serves as the checkpoint.

    `known` are the source's tensors, by whose names an error calls the weights.
    """
    whole = Skeleton(xml, {})
    names = {weight.values.name for weight in weights_of(parse_graph(xml.read_text("utf-8")))}
    tensors = {}
    offsets = []
    with bin.open("rb") as source, (folder / xml.name).with_suffix(".bin").open("wb") as literals:
        for slot in whole.slots():
            offsets.append(literals.tell())
            if slot.id and slot.name in names:
                tensor = tensor_behind(slot.name, math.prod(slot.shape), known)
                name = tensor.name if tensor else parameter_name(slot.name)
                tensors[slot.id] = Tensor(name, slot.shape, slot.type, bin.name, slot.offset)
            else:
                source.seek(slot.offset)
                literals.write(source.read(slot.size))
    (folder / xml.name).write_bytes(whole.text_with(offsets).encode())
    Skeleton(folder / xml.name, {id: Binding(id) for id in tensors}).save()
    return Traced(folder / xml.name, WeightReader(bin.parent, tensors))
