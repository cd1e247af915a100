"""Give a skeleton that was traced with the first few of a stack of equal layers all of them.

The first traced layer computes what the others share, and the last one feeds the rest of the model. The two between
must have equal graphs, and the second of them is repeated.
"""

import copy
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from xml.etree.ElementTree import Element

from vlmconvert.ir.edit import EditableGraph
from vlmconvert.ir.graph import Address

from ..skeleton.model import Binding, Skeleton

TRACED_LAYERS = 4
_CHECKED, _REPEATED, _LAST = 1, 2, 3
_SHARED = -1
_NAMING = ("name", "names")


class Irregular(Exception):
    """The traced layers do not show how the others would look."""


@dataclass(frozen=True)
class Stack:
    attribute: str
    """What the model calls its list of layers, and so what precedes a layer's number in the names of a graph."""
    tensors: Sequence[Sequence[str]]
    """Those of each layer, in one order."""


def repeat_layers(skeleton: Skeleton, stacks: Sequence[Stack]) -> Skeleton:
    """Rewrite the XML, if it holds one of these stacks. Raises Irregular."""
    bound = {binding.tensor for binding in skeleton.bindings.values()}
    held = [stack for stack in stacks if any(bound.intersection(layer) for layer in stack.tensors)]
    if not held:
        return skeleton
    if len(held) > 1:
        raise Irregular("the graph holds several stacks")
    repetition = _Repetition(EditableGraph(skeleton.xml), skeleton.bindings, held[0])
    repetition.extend()
    ids = repetition.graph.sort()
    repetition.graph.write(skeleton.xml)
    print(f"Traced {TRACED_LAYERS} of the {len(held[0].tensors)} equal layers of {skeleton.xml.name}.")
    return Skeleton(skeleton.xml, {ids[id]: binding for id, binding in repetition.bindings.items()})


class _Repetition:
    def __init__(self, graph: EditableGraph, bindings: dict[str, Binding], stack: Stack) -> None:
        self.graph = graph
        self.bindings = dict(bindings)
        self._stack = stack
        self._places = {name: (at, n) for at, layer in enumerate(stack.tensors) for n, name in enumerate(layer)}
        self._number = re.compile(rf"(\b{stack.attribute}|past_key_values|present)\.(\d+)")
        self._inputs = {id: graph.sources_of(layer) for id, layer in graph.layers.items()}
        self._depths = self._find_depths()
        self._twins = self._pair()

    def _find_depths(self) -> dict[str, int]:
        """A node belongs to the last layer whose weights it depends on, or else to the one layer that reads it."""
        order = self.graph.in_order()
        depths: dict[str, int] = {}
        for id in order:
            own = self._places.get(self.bindings[id].tensor, (_SHARED,))[0] if id in self.bindings else _SHARED
            depths[id] = max([own, *(depths[source] for source, _ in self._inputs[id])])
        readers = self.graph.readers()
        for id in reversed(order):
            reading = {depths[reader] for reader, _ in readers[id]}
            if depths[id] == _SHARED and len(reading) == 1:
                depths[id] = reading.pop()
        if max(depths.values()) != _LAST:
            raise Irregular("the graph has other layers than those that were to be traced")
        return {id: depths[id] for id in order}

    def _at(self, depth: int) -> list[str]:
        return [id for id, its_depth in self._depths.items() if its_depth == depth]

    def _pair(self) -> dict[str, str]:
        """For each node of the checked layer, the equal one of the repeated layer."""
        checked = self._at(_CHECKED)
        repeated = self._at(_REPEATED)
        if len(checked) != len(repeated):
            raise Irregular("the layers differ in their number of nodes")
        twins = dict(zip(checked, repeated, strict=True))
        handed_on: dict[Address, Address] = {}
        for first, second in twins.items():
            if self._content(first, 1) != self._content(second, 0):
                raise Irregular(f"{self.graph.layers[second].attrib['name']} differs from the layer before")
            for before, after in zip(self._inputs[first], self._inputs[second], strict=True):
                if self._depths[after[0]] == _CHECKED:
                    is_alike = self._depths[before[0]] < _CHECKED and handed_on.setdefault(after, before) == before
                else:
                    is_alike = after == (twins.get(before[0], before[0]), before[1])
                if not is_alike:
                    raise Irregular(f"{self.graph.layers[second].attrib['name']} reads other inputs")
        read_last = {source for id in self._at(_LAST) for source in self._inputs[id]}
        from_middle = {source for source in read_last if self._depths[source[0]] in (_CHECKED, _REPEATED)}
        if from_middle != {(twins[id], port) for id, port in handed_on}:
            raise Irregular("the last layer reads other inputs")
        return twins

    def _content(self, id: str, later_by: int) -> object:
        """All but the names of a node, as it would be in a later layer."""
        layer = self.graph.layers[id]
        if layer.get("type") in ("Parameter", "Result") or layer.find("body") is not None:
            raise Irregular("a layer has an input, an output or a loop of its own")
        attributes = [
            (element.tag, element.text and element.text.strip(), key, self._renumbered(value, 0, later_by))
            for element in layer.iter()
            for key, value in [("", ""), *element.attrib.items()]
            if key not in _NAMING and (element is not layer or key != "id")
        ]
        return attributes, self._moved(self.bindings[id], later_by) if id in self.bindings else None

    def _renumbered(self, text: str, lowest: int, later_by: int) -> str:
        def later(match: re.Match[str]) -> str:
            if int(match[2]) > _LAST:
                raise Irregular(f"the graph names {match[0]}, which was not traced")
            return f"{match[1]}.{int(match[2]) + later_by}" if int(match[2]) >= lowest else match[0]

        return self._number.sub(later, text) if "." in text else text

    def _moved(self, binding: Binding, later_by: int) -> Binding:
        if binding.tensor not in self._places:
            return binding
        depth, position = self._places[binding.tensor]
        return replace(binding, tensor=self._stack.tensors[depth + later_by][position])

    def extend(self) -> None:
        added = len(self._stack.tensors) - TRACED_LAYERS
        previous = {id: id for id in self._twins.values()}
        for later_by in range(1, added + 1):
            previous = self._add_layer(later_by, previous)
        for id in self._at(_LAST):
            self.graph.connect(id, [(previous.get(source, source), port) for source, port in self._inputs[id]])
            if id in self.bindings:
                self.bindings[id] = self._moved(self.bindings[id], added)
        for id in self._depths.keys() - self._twins.keys() - previous.keys():
            for element in self.graph.layers[id].iter():
                element.attrib = {key: self._renumbered(value, _LAST, added) for key, value in element.attrib.items()}

    def _add_layer(self, later_by: int, previous: dict[str, str]) -> dict[str, str]:
        """Both `previous` and the result give, for each node of the repeated layer, the id of its copy."""
        copies = {id: self.graph.insert(self._copy(self.graph.layers[id], later_by)) for id in previous}
        sources = copies | {checked: previous[repeated] for checked, repeated in self._twins.items()}
        for id, copied in copies.items():
            inputs: list[Address] = [(sources.get(source, source), port) for source, port in self._inputs[id]]
            self.graph.connect(copied, inputs)
            if id in self.bindings:
                self.bindings[copied] = self._moved(self.bindings[id], later_by)
        return copies

    def _copy(self, layer: Element, later_by: int) -> Element:
        def unique(name: str) -> str:
            moved = self._renumbered(name, _REPEATED, later_by)
            return f"{name}_layer{_REPEATED + later_by}" if moved == name else moved

        copied = copy.deepcopy(layer)
        copied.set("name", unique(layer.attrib["name"]))
        for port in copied.iterfind("output/port[@names]"):
            port.set("names", ",".join(map(unique, re.split(r"(?<!\\),", port.attrib["names"]))))
        for data in copied.iterfind("data[@variable_id]"):
            data.set("variable_id", unique(data.attrib["variable_id"]))
        return copied
