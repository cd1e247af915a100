"""A submodel on its way from an exporter to the writer, and how a whole graph becomes one."""

import math
from dataclasses import dataclass
from pathlib import Path

from vlmconvert.core.repository import read_range
from vlmconvert.ir.graph import parse_graph
from vlmconvert.ir.weights import parameter_name, weights_of

from ..source.tensor_names import tensor_behind
from ..source.tensors import Tensor
from .model import Binding, Skeleton, load_skeleton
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
    graph = parse_graph(xml.read_text("utf-8"))
    if bin.stat().st_size < max((constant.end for constant in graph.constants), default=0):
        raise ValueError(f"{bin.name} is cut short")
    names = {weight.values.name for weight in weights_of(graph)}
    tensors = {}
    offsets = []
    with (folder / xml.name).with_suffix(".bin").open("wb") as literals:
        for slot in whole.slots():
            offsets.append(literals.tell())
            if slot.name in names:
                tensor = tensor_behind(slot.name, math.prod(slot.shape), known)
                name = tensor.name if tensor else parameter_name(slot.name)
                tensors[slot.id] = Tensor(name, slot.shape, slot.type, bin.name, slot.offset)
            else:
                literals.write(read_range(bin, slot.offset, slot.size))
    (folder / xml.name).write_bytes(whole.text_with(offsets).encode())
    Skeleton(folder / xml.name, {id: Binding(id) for id in tensors}).save()
    return Traced(folder / xml.name, WeightReader(bin.parent, tensors))


def put_back(edited: Traced, xml: Path, bin: Path) -> None:
    """Replace a graph that `split` took apart. Only the constants that its .bin lacks are appended."""
    skeleton = load_skeleton(edited.xml)
    weights = {tensor.offset for tensor in edited.weights.tensors.values()}
    others = (slot for slot in Skeleton(xml, {}).slots() if slot.offset not in weights)
    known = {read_range(bin, slot.offset, slot.size): slot.offset for slot in others}
    offsets = []
    with bin.open("ab") as end:
        for slot in skeleton.slots():
            if binding := skeleton.bindings.get(slot.id):
                offsets.append(edited.weights.tensors[binding.tensor].offset or 0)
                continue
            data = read_range(skeleton.literals, slot.offset, slot.size)
            if data not in known:
                known[data] = end.tell()
                end.write(data)
            offsets.append(known[data])
    xml.write_bytes(skeleton.text_with(offsets).encode())
