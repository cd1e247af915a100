"""Save an OpenVINO model as a skeleton, and read a skeleton as a model, without touching a weight."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import openvino
from openvino import opset13

from vlmconvert.ir.edit import EditableGraph, child
from vlmconvert.ir.floats import Array, untouched_zeros

from .model import Binding, Skeleton

_ALIGNMENT = 64


def constants_of(model: Any) -> list[Any]:
    return [node for node in model.get_ordered_ops() if node.get_type_name() == "Constant"]


def save_hollow(model: Any, weights: list[tuple[Any, Binding]], xml: Path) -> Skeleton:
    """Each weight is written as a Broadcast of one value, which holds its place, and then declared a constant again.

    A binding's `weight` names a constant here, and is that constant's id in the result.
    """
    stand_ins = {}
    for index, (constant, _) in enumerate(weights):
        element_type = constant.get_element_type()
        shape = list(constant.shape)
        one = opset13.constant(
            openvino.Tensor(np.zeros(8, np.uint8)[: element_type.size], openvino.Shape([1]), element_type)
        )
        stand_in = opset13.broadcast(one, opset13.constant(np.array(shape, np.int64)), name=f"weight {index}")
        for reader in constant.output(0).get_target_inputs():
            reader.replace_source_output(stand_in.output(0))
        stand_in.output(0).get_tensor().set_names(constant.output(0).get_names())
        data = {"element_type": element_type.get_type_name(), "shape": ", ".join(map(str, shape)), "offset": "0"}
        stand_ins[f"weight {index}"] = {**data, "size": str(constant.get_byte_size())}
    openvino.save_model(model, xml, compress_to_fp16=False)

    graph = EditableGraph(xml)
    taken = {layer.attrib["name"] for layer in graph.root.iter("layer")}
    written = {}
    for part in (graph, *graph.bodies()):
        for layer in (layer for layer in part.of_type("Broadcast") if layer.attrib["name"] in stand_ins):
            constant, binding = weights[int(layer.attrib["name"].split()[1])]
            name = own_name = constant.get_friendly_name()
            while name in taken:
                name += "_1"
            taken.add(name)
            part.remove_inputs(layer)
            child(layer, "data").attrib = stand_ins[layer.attrib["name"]]
            layer.attrib |= {"name": name, "type": "Const", "version": "opset1"}
            written[name] = own_name, binding
        part.settle()
    graph.write(xml)
    slots = {slot.id: written[slot.name] for slot in Skeleton(xml, {}).slots() if slot.name in written}
    ids = {own_name: id for id, (own_name, _) in slots.items()}
    return Skeleton(
        xml, {id: replace(binding, weight=ids.get(binding.weight, "")) for id, (_, binding) in slots.items()}
    )


def read_hollow(skeleton: Skeleton) -> tuple[Any, Array, dict[int, Binding]]:
    """The model, the zeros that its weights lie in, and its weights by their addresses."""
    literals = np.fromfile(skeleton.literals, np.uint8)
    slots = skeleton.slots()
    offsets = []
    end = len(literals)
    for slot in slots:
        if slot.id in skeleton.bindings:
            start = -(-end // _ALIGNMENT) * _ALIGNMENT
            end = start + slot.size
        offsets.append(start if slot.id in skeleton.bindings else slot.offset)
    memory = untouched_zeros(end)
    memory[: len(literals)] = literals
    model = openvino.Core().read_model(skeleton.text_with(offsets), openvino.Tensor(memory, shared_memory=True))
    addresses = {
        memory.ctypes.data + at: binding
        for slot, at in zip(slots, offsets, strict=True)
        if (binding := skeleton.bindings.get(slot.id))
    }
    return model, memory, addresses


def weights_in(model: Any, addresses: dict[int, Binding]) -> list[tuple[Any, Binding]]:
    """The constants of a model from `read_hollow` that are still its weights."""
    bodies = [node.get_function() for node in model.get_ops() if node.get_type_name() == "Loop"]
    filled = (node for graph in (model, *bodies) for node in constants_of(graph) if node.get_byte_size())
    constants = {node.get_tensor_view().data.ctypes.data: node for node in filled}
    return [(node, addresses[address]) for address, node in constants.items() if address in addresses]
