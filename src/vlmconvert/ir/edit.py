"""Edit a graph's XML without OpenVINO, and so without reading or moving a weight."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from vlmconvert.ir.graph import Address
from vlmconvert.kinds import NumberType

Inputs = dict[Address, NumberType]


def child(element: Element, path: str) -> Element:
    found = element.find(path)
    assert found is not None, f"a layer has no {path}"
    return found


class EditableGraph:
    def __init__(self, xml: Path, body: Element | None = None) -> None:
        self.weights = xml.with_suffix(".bin")
        self.root = ElementTree.parse(xml).getroot() if body is None else body
        self.layers = {layer.attrib["id"]: layer for layer in child(self.root, "layers")}
        self.sources: dict[Address, Address] = {
            (edge.attrib["to-layer"], edge.attrib["to-port"]): (edge.attrib["from-layer"], edge.attrib["from-port"])
            for edge in child(self.root, "edges")
        }
        self._last_id = max(map(int, self.layers))

    def of_type(self, *kinds: str) -> list[Element]:
        return [layer for layer in self.layers.values() if layer.get("type") in kinds]

    def bodies(self) -> list["EditableGraph"]:
        """Those of its loops. Each edits this graph's XML once it is told to `settle`."""
        return [EditableGraph(self.weights, child(loop, "body")) for loop in self.of_type("Loop")]

    def source(self, layer: Element, port: int) -> Address:
        return self.sources[layer.attrib["id"], str(port)]

    def sources_of(self, layer: Element) -> list[Address]:
        return [self.sources[layer.attrib["id"], port.attrib["id"]] for port in layer.iterfind("input/port")]

    def connect(self, id: str, inputs: Sequence[Address]) -> None:
        self.sources.update({(id, str(port)): source for port, source in enumerate(inputs)})

    def readers(self) -> dict[str, list[Address]]:
        readers = defaultdict(list)
        for target, source in self.sources.items():
            readers[source[0]].append(target)
        return readers

    def bypass(self, layers: list[Element]) -> None:
        """Whatever reads one of these layers reads its first input instead."""
        detours = {layer.attrib["id"]: self.source(layer, 0) for layer in layers}
        self.sources = {target: detours.get(source[0], source) for target, source in self.sources.items()}

    def remove_inputs(self, layer: Element) -> None:
        for port in (inputs := child(layer, "input")):
            del self.sources[layer.attrib["id"], port.attrib["id"]]
        layer.remove(inputs)

    def add(
        self, name: str, kind: str, version: str, data: dict[str, str], inputs: Inputs, output: NumberType
    ) -> Address:
        """Add a layer that reads `inputs`, and return its output."""
        layer = Element("layer", id="", name=name, type=kind, version=version)
        id = self.insert(layer)
        self.connect(id, list(inputs))
        SubElement(layer, "data", data)
        if inputs:
            SubElement(layer, "input").extend(
                Element("port", id=str(n), precision=port.precision) for n, port in enumerate(inputs.values())
            )
        SubElement(SubElement(layer, "output"), "port", id=str(len(inputs)), precision=output.precision)
        return id, str(len(inputs))

    def insert(self, layer: Element) -> str:
        """Give a layer an id, and return it."""
        self._last_id += 1
        layer.set("id", str(self._last_id))
        self.layers[str(self._last_id)] = layer
        return str(self._last_id)

    def in_order(self) -> list[str]:
        """Ids, each after those of its inputs, in the order in which OpenVINO writes an exported graph."""
        parameters = [layer.attrib["id"] for layer in self.of_type("Parameter")]
        results = [layer.attrib["id"] for layer in self.of_type("Result")]
        assigns = sorted(self.of_type("Assign"), key=lambda layer: child(layer, "data").attrib["variable_id"])
        sinks = [layer.attrib["id"] for layer in assigns]
        done = dict.fromkeys(parameters)
        pending = [*results, *sinks]
        while pending:
            waiting = [source for source, _ in self.sources_of(self.layers[pending[-1]]) if source not in done]
            pending += reversed(waiting)
            if not waiting:
                done[pending.pop()] = None
        ends = dict.fromkeys([*sinks, *results])
        return [*(id for id in done if id not in ends), *ends]

    def sort(self) -> dict[str, str]:
        """Number the layers in order. Return each one's new id."""
        ids = {old: str(new) for new, old in enumerate(self.in_order())}
        self.layers = {new: self.layers[old] for old, new in ids.items()}
        for id, layer in self.layers.items():
            layer.set("id", id)
        edges = sorted(self.sources.items(), key=lambda edge: int(ids[edge[1][0]]))
        self.sources = {(ids[target[0]], target[1]): (ids[source[0]], source[1]) for target, source in edges}
        return ids

    def _prune(self) -> None:
        needed = set(self.in_order())
        self.layers = {id: layer for id, layer in self.layers.items() if id in needed}
        self.sources = {target: source for target, source in self.sources.items() if target[0] in needed}

    def settle(self) -> None:
        """Layers that no output needs are left out."""
        self._prune()
        child(self.root, "layers")[:] = self.layers.values()
        child(self.root, "edges")[:] = [
            Element(
                "edge", {"from-layer": source[0], "from-port": source[1], "to-layer": target[0], "to-port": target[1]}
            )
            for target, source in self.sources.items()
        ]

    def write(self, path: Path) -> None:
        self.settle()
        ElementTree.indent(self.root, "\t")
        path.write_bytes(f'<?xml version="1.0"?>\n{ElementTree.tostring(self.root, encoding="unicode")}\n'.encode())
