"""Rewrite a graph's XML to static shapes. No constant is added or moved, so the result reads the original .bin."""

import struct
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from vlmconvert.core.repository import read_range

Output = tuple[str, str]
"""A layer's id and its output port."""


def _child(element: Element, path: str) -> Element:
    found = element.find(path)
    assert found is not None, f"a layer has no {path}"
    return found


class EditableGraph:
    def __init__(self, xml: Path) -> None:
        self.weights = xml.with_suffix(".bin")
        self.root = ElementTree.parse(xml).getroot()
        self.layers = {layer.attrib["id"]: layer for layer in _child(self.root, "layers")}
        self.sources: dict[Output, Output] = {
            (edge.attrib["to-layer"], edge.attrib["to-port"]): (edge.attrib["from-layer"], edge.attrib["from-port"])
            for edge in _child(self.root, "edges")
        }

    def of_type(self, kind: str) -> list[Element]:
        return [layer for layer in self.layers.values() if layer.get("type") == kind]

    def source(self, layer: Element, port: int) -> Output:
        return self.sources[layer.attrib["id"], str(port)]

    def inputs(self) -> dict[str, Element]:
        """By each of their names, and the first by the empty name too."""
        parameters = self.of_type("Parameter")
        named = {
            name: layer for layer in parameters for name in _child(layer, "output/port").get("names", "").split(",")
        }
        return {**named, "": parameters[0]}

    def fix_inputs(self, shapes: Mapping[str, Sequence[int]]) -> None:
        inputs = self.inputs()
        for name, shape in shapes.items():
            _child(inputs[name], "data").set("shape", ",".join(map(str, shape)))

    def _bypass(self, layers: list[Element]) -> None:
        """Whatever reads one of these layers reads its first input instead."""
        detours = {layer.attrib["id"]: self.source(layer, 0) for layer in layers}
        self.sources = {target: detours.get(source[0], source) for target, source in self.sources.items()}

    def expose_cache(self, past: int) -> None:
        """Turn the state into outputs, and into inputs of `past` tokens. With none, the empty start value stays."""
        beam = self.inputs()["beam_idx"].attrib["id"]
        self._bypass([layer for layer in self.of_type("Gather") if self.source(layer, 1)[0] == beam])
        del self.layers[beam]
        for state in self.of_type("ReadValue") if past else ():
            data = _child(state, "data")
            _, heads, _, width = data.attrib["variable_shape"].split(",")
            _child(state, "output/port").set("names", data.attrib["variable_id"].partition("present")[0])
            data.attrib = {"shape": f"1,{heads},{past},{width}", "element_type": data.attrib["variable_type"]}
            state.attrib |= {"type": "Parameter", "version": "opset1"}
            state.remove(_child(state, "input"))
            del self.sources[state.attrib["id"], "0"]
        self._bypass(self.of_type("ReadValue"))
        for write in self.of_type("Assign"):
            name = "present" + _child(write, "data").attrib["variable_id"].partition("present")[2]
            layer, port = self.source(write, 0)
            _child(self.layers[layer], f"output/port[@id='{port}']").set("names", name)
            write.attrib |= {"type": "Result", "version": "opset1", "output_names": name}
            for part in ("data", "output"):
                write.remove(_child(write, part))
            self.layers[write.attrib["id"]] = self.layers.pop(write.attrib["id"])  # after the logits

    def score_last_token_only(self) -> None:
        """The logits of a whole prompt would take a gigabyte, and only the last row is used."""
        head = self.of_type("Result")[0]
        while head.get("type") != "MatMul":
            head = self.layers[self.source(head, 0)[0]]
        index, axis = self._constant(-1, "1"), self._constant(1, "")
        if index is None or axis is None:
            return
        gather = self._add("Gather", "opset8", {"batch_dims": "0"}, ("FP32", "I64", "I64"), "FP32")
        for port, source in enumerate((self.source(head, 0), (index, "0"), (axis, "0"))):
            self.sources[gather, str(port)] = source
        self.sources[head.attrib["id"], "0"] = (gather, "3")

    def _constant(self, value: int, shape: str) -> str | None:
        """A new constant over bytes that the .bin already has."""
        for data in (_child(layer, "data").attrib for layer in self.of_type("Const")):
            if data["size"] == "8" and read_range(self.weights, int(data["offset"]), 8) == struct.pack("<q", value):
                return self._add("Const", "opset1", {**data, "element_type": "i64", "shape": shape}, (), "I64")
        return None

    def _add(self, kind: str, version: str, data: dict[str, str], inputs: Sequence[str], output: str) -> str:
        id = str(1 + max(map(int, self.layers)))
        layer = self.layers[id] = Element("layer", id=id, name=f"last_token/{kind}_{id}", type=kind, version=version)
        SubElement(layer, "data", data)
        if inputs:
            SubElement(layer, "input").extend(
                Element("port", id=str(n), precision=kind) for n, kind in enumerate(inputs)
            )
        SubElement(SubElement(layer, "output"), "port", id=str(len(inputs)), precision=output)
        return id

    def _prune(self) -> None:
        needed, pending = set(), [layer.attrib["id"] for layer in (*self.of_type("Result"), *self.of_type("Parameter"))]
        while pending:
            if (id := pending.pop()) not in needed:
                needed.add(id)
                pending += [self.sources[id, port.attrib["id"]][0] for port in self.layers[id].iterfind("input/port")]
        self.layers = {id: layer for id, layer in self.layers.items() if id in needed}
        self.sources = {target: source for target, source in self.sources.items() if target[0] in needed}

    def record_shapes(self, shape_of: Callable[[str, int], Sequence[int]]) -> None:
        """Write each port's sizes, which OpenVINO infers for itself but other readers take from the file."""
        sizes: dict[Output, Sequence[int]] = {}
        for id, layer in self.layers.items():
            for index, port in enumerate(layer.iterfind("output/port")):
                sizes[id, port.attrib["id"]] = shape_of(layer.attrib["name"], index)
        for id, layer in self.layers.items():
            for port in (*layer.iterfind("input/port"), *layer.iterfind("output/port")):
                address = (id, port.attrib["id"])
                port[:] = [*map(_dim, sizes[self.sources.get(address, address)]), *(c for c in port if c.tag != "dim")]

    def write(self, path: Path) -> None:
        self._prune()
        root = self.root
        _child(root, "layers")[:] = self.layers.values()
        _child(root, "edges")[:] = [
            Element(
                "edge", {"from-layer": source[0], "from-port": source[1], "to-layer": target[0], "to-port": target[1]}
            )
            for target, source in self.sources.items()
        ]
        ElementTree.indent(root, "\t")
        path.write_bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True) + b"\n")


def _dim(size: int) -> Element:
    element = Element("dim")
    element.text = str(size)
    return element
