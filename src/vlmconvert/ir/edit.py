"""Edit a graph's XML without OpenVINO, and so without reading or moving a weight."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from vlmconvert.ir.graph import Address
from vlmconvert.kinds import NumberType


def child(element: Element, path: str) -> Element:
    found = element.find(path)
    assert found is not None, f"a layer has no {path}"
    return found


class EditableGraph:
    def __init__(self, xml: Path) -> None:
        self.weights = xml.with_suffix(".bin")
        self.root = ElementTree.parse(xml).getroot()
        self.layers = {layer.attrib["id"]: layer for layer in child(self.root, "layers")}
        self.sources: dict[Address, Address] = {
            (edge.attrib["to-layer"], edge.attrib["to-port"]): (edge.attrib["from-layer"], edge.attrib["from-port"])
            for edge in child(self.root, "edges")
        }
        self._last_id = max(map(int, self.layers))

    def of_type(self, *kinds: str) -> list[Element]:
        return [layer for layer in self.layers.values() if layer.get("type") in kinds]

    def source(self, layer: Element, port: int) -> Address:
        return self.sources[layer.attrib["id"], str(port)]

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
        self, name: str, kind: str, version: str, data: dict[str, str], inputs: Sequence[NumberType], output: NumberType
    ) -> Element:
        """Add a layer that nothing feeds yet."""
        self._last_id += 1
        layer = self.layers[str(self._last_id)] = Element(
            "layer", id=str(self._last_id), name=name, type=kind, version=version
        )
        SubElement(layer, "data", data)
        if inputs:
            SubElement(layer, "input").extend(
                Element("port", id=str(n), precision=port.precision) for n, port in enumerate(inputs)
            )
        SubElement(SubElement(layer, "output"), "port", id=str(len(inputs)), precision=output.precision)
        return layer

    def _prune(self) -> None:
        needed = set()
        pending = [layer.attrib["id"] for layer in self.of_type("Result", "Parameter", "Assign")]
        while pending:
            if (id := pending.pop()) not in needed:
                needed.add(id)
                pending += [self.sources[id, port.attrib["id"]][0] for port in self.layers[id].iterfind("input/port")]
        self.layers = {id: layer for id, layer in self.layers.items() if id in needed}
        self.sources = {target: source for target, source in self.sources.items() if target[0] in needed}

    def write(self, path: Path) -> None:
        """Layers that no output needs are left out."""
        self._prune()
        child(self.root, "layers")[:] = self.layers.values()
        child(self.root, "edges")[:] = [
            Element(
                "edge", {"from-layer": source[0], "from-port": source[1], "to-layer": target[0], "to-port": target[1]}
            )
            for target, source in self.sources.items()
        ]
        ElementTree.indent(self.root, "\t")
        path.write_bytes(f'<?xml version="1.0"?>\n{ElementTree.tostring(self.root, encoding="unicode")}\n'.encode())
