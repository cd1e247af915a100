"""Rewrite a graph's XML to static shapes. No constant is added or moved, so the result reads the original .bin."""

import math
import struct
from collections.abc import Callable, Mapping, Sequence
from xml.etree.ElementTree import Element

from vlmconvert.core.repository import read_range
from vlmconvert.ir.edit import EditableGraph, child
from vlmconvert.ir.graph import Address
from vlmconvert.kinds import F32, I64, Correction


class StaticGraph(EditableGraph):
    def inputs(self) -> dict[str, Element]:
        """By each of their names, and the first by the empty name too."""
        parameters = self.of_type("Parameter")
        named = {
            name: layer for layer in parameters for name in child(layer, "output/port").get("names", "").split(",")
        }
        return {**named, "": parameters[0]}

    def fix_inputs(self, shapes: Mapping[str, Sequence[int]]) -> None:
        inputs = self.inputs()
        for name, shape in shapes.items():
            child(inputs[name], "data").set("shape", ",".join(map(str, shape)))

    def expose_cache(self, past: int) -> None:
        """Turn the state into outputs, and into inputs of `past` tokens. With none, the empty start value stays."""
        self._drop_idle_state()
        beam = self.inputs()["beam_idx"].attrib["id"]
        self.bypass([layer for layer in self.of_type("Gather") if self.source(layer, 1)[0] == beam])
        del self.layers[beam]
        if past:
            self._read_state_from_inputs(past)
        self.bypass(self.of_type("ReadValue"))
        for write in self.of_type("Assign"):
            name = "present" + child(write, "data").attrib["variable_id"].partition("present")[2]
            layer, port = self.source(write, 0)
            child(self.layers[layer], f"output/port[@id='{port}']").set("names", name)
            write.attrib |= {"type": "Result", "version": "opset1", "output_names": name}
            for part in ("data", "output"):
                write.remove(child(write, part))
            self.layers[write.attrib["id"]] = self.layers.pop(write.attrib["id"])  # after the logits

    def _drop_idle_state(self) -> None:
        """Only GenAI needs the one that a pass has added."""
        states = self.of_type("ReadValue", "Assign")
        idle = [child(one, "data").attrib["variable_id"] for one in states if one.get("name") == Correction.LATER_TURNS]
        for layer in states:
            if child(layer, "data").attrib["variable_id"] in idle:
                del self.layers[layer.attrib["id"]]

    def _read_state_from_inputs(self, past: int) -> None:
        for state in self.of_type("ReadValue"):
            data = child(state, "data")
            _, heads, _, width = data.attrib["variable_shape"].split(",")
            child(state, "output/port").set("names", data.attrib["variable_id"].partition("present")[0])
            data.attrib = {"shape": f"1,{heads},{past},{width}", "element_type": data.attrib["variable_type"]}
            state.attrib |= {"type": "Parameter", "version": "opset1"}
            self.remove_inputs(state)

    def score_last_token_only(self) -> None:
        """The logits of a whole prompt would take a gigabyte, and only the last row is used."""
        head = self.of_type("Result")[0]
        while head.get("type") != "MatMul":
            head = self.layers[self.source(head, 0)[0]]
        hidden = self.source(head, 0)
        index = self._constant(-1, "1")
        axis = self._constant(1, "")
        if index is None or axis is None:
            # The shape of a shape has one axis, so these numbers can be had without a constant.
            axis = hidden
            for name, input_type in (("shape", F32), ("rank", I64), ("one", I64)):
                axis = self.add(
                    f"last_token/{name}", "ShapeOf", "opset3", {"output_type": "i64"}, {axis: input_type}, I64
                )
            index = self.add("last_token/minus_one", "Negative", "opset1", {}, {axis: I64}, I64)
        inputs = {hidden: F32, index: I64, axis: I64}
        self.sources[head.attrib["id"], "0"] = self.add(
            "last_token", "Gather", "opset8", {"batch_dims": "0"}, inputs, F32
        )

    def multiply_patches(self) -> None:
        """Turn a 3-D convolution of whole patches into the matrix product that it is.

        For Panther Lake, the NPU's compiler unrolls that convolution into thousands and does not finish.
        """
        readers = self.readers()
        for layer in self.of_type("Convolution"):
            kernel = _dims(child(layer, "input/port[@id='1']"))
            unfolding = self.layers[self.source(layer, 0)[0]]
            if len(kernel) != 5 or unfolding.get("type") != "Reshape":
                continue
            takes_patches = _dims(child(layer, "output/port"))[2:] == ["1"] * 3
            is_flat = len(_dims(child(unfolding, "input/port"))) == 2
            is_flattened = all(self.layers[id].get("type") == "Reshape" for id, _ in readers[layer.attrib["id"]])
            if takes_patches and is_flat and is_flattened:
                self._flatten_constants(self.layers[self.source(layer, 1)[0]])
                self.sources[layer.attrib["id"], "0"] = self.source(unfolding, 0)
                layer.attrib |= {"type": "MatMul", "version": "opset1"}
                child(layer, "data").attrib = {"transpose_a": "false", "transpose_b": "true"}

    def _flatten_constants(self, layer: Element) -> None:
        """Give two axes to a weight, and to its scales and zero points."""
        for port in layer.iterfind("input/port"):
            self._flatten_constants(self.layers[self.source(layer, int(port.attrib["id"]))[0]])
        if layer.get("type") == "Const" and (shape := child(layer, "data").attrib["shape"]):
            rows, *others = map(int, shape.split(","))
            child(layer, "data").set("shape", f"{rows},{math.prod(others)}")

    def _constant(self, value: int, shape: str) -> Address | None:
        """A new constant over bytes that the .bin already has."""
        for data in (child(layer, "data").attrib for layer in self.of_type("Const")):
            if data["size"] == "8" and read_range(self.weights, int(data["offset"]), 8) == struct.pack("<q", value):
                own = {**data, "element_type": I64.name, "shape": shape}
                return self.add(f"last_token/{value}", "Const", "opset1", own, {}, I64)
        return None

    def record_shapes(self, shape_of: Callable[[str, int], Sequence[int]]) -> None:
        """Write each port's sizes, which OpenVINO infers for itself but other readers take from the file."""
        sizes: dict[Address, Sequence[int]] = {}
        for id, layer in self.layers.items():
            for index, port in enumerate(layer.iterfind("output/port")):
                sizes[id, port.attrib["id"]] = shape_of(layer.attrib["name"], index)
        for id, layer in self.layers.items():
            for port in (*layer.iterfind("input/port"), *layer.iterfind("output/port")):
                address = (id, port.attrib["id"])
                port[:] = [*map(_dim, sizes[self.sources.get(address, address)]), *(c for c in port if c.tag != "dim")]


def _dims(port: Element) -> list[str | None]:
    return [dim.text for dim in port.iterfind("dim")]


def _dim(size: int) -> Element:
    element = Element("dim")
    element.text = str(size)
    return element
