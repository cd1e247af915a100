"""Declare a graph's weights in fp16 or fp32. The writer converts the bytes."""

import math
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement

from vlmconvert.ir.edit import EditableGraph, child
from vlmconvert.ir.graph import Address, parse_graph, parse_shape
from vlmconvert.ir.weights import weights_of
from vlmconvert.kinds import BF16, F16, F32, NumberType


def retype(xml: Path, output: Path, wanted: NumberType) -> list[str]:
    """Returns the ids of the constants that changed.

    Norms and other vectors that were traced in f32 stay so: they are small, and sensitive. So does a table
    of rotary angles, which looks like a weight.
    """
    graph = EditableGraph(xml)
    found = weights_of(parse_graph(xml.read_text("utf-8")))
    matrices = {weight.values.name for weight in found if not weight.values.name.endswith(".inv_freq")}
    readers = graph.readers()
    changed = []
    obsolete = []
    for layer in graph.of_type("Const"):
        id = layer.attrib["id"]
        data = child(layer, "data")
        stored = NumberType.from_ir(data.attrib["element_type"])
        its_readers = [graph.layers[reader] for reader, _ in readers[id]]
        is_widened = all(
            reader.get("type") == "Convert" and child(reader, "data").get("destination_type") == F32.name
            for reader in its_readers
        )
        is_weight = (stored in (F16, BF16) and is_widened) or (stored == F32 and layer.get("name") in matrices)
        if not is_weight or stored == wanted:
            continue
        count = math.prod(size or 0 for size in parse_shape(data.attrib["shape"]) or ())
        data.attrib |= {"element_type": wanted.name, "size": str(count * wanted.size)}
        port = child(layer, "output/port")
        port.set("precision", wanted.precision)
        changed.append(id)
        if stored == F32:
            graph.sources |= dict.fromkeys(readers[id], _widening(graph, layer, port))
        elif wanted == F32:
            obsolete += its_readers
        else:
            for reader in its_readers:
                child(reader, "input/port").set("precision", wanted.precision)
    graph.bypass(obsolete)
    graph.write(output)
    return changed


def _widening(graph: EditableGraph, constant: Element, port: Element) -> Address:
    inputs = {(constant.attrib["id"], port.attrib["id"]): F16}
    name = f"{constant.attrib['name']}/widened"
    output = graph.add(name, "Convert", "opset1", {"destination_type": F32.name}, inputs, F32)
    layer = graph.layers[output[0]]
    for its_port in layer.iter("port"):
        its_port.extend(port.iterfind("dim"))
    # The mark that makes a plugin keep the weight in fp16, and not fold the conversion.
    layer.insert(1, mark := Element("rt_info"))
    SubElement(mark, "attribute", name="decompression", version="0")
    return output
