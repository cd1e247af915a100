"""OpenVINO's XML graph format, read without OpenVINO so that a broken file can still be described."""

import functools
import gc
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree import ElementTree

from vlmconvert.kinds import NumberType

Shape = tuple[int | None, ...]
"""None is a dynamic axis."""
Address = tuple[str, str]
"""A layer's id and a port's id."""
_LONGEST_PREFIX = 40


@dataclass(frozen=True, slots=True)
class TensorType:
    names: tuple[str, ...]
    type: NumberType
    shape: Shape | None

    def axis(self, index: int) -> int | None:
        return self.shape[index] if self.shape and -len(self.shape) <= index < len(self.shape) else None

    def __str__(self) -> str:
        return f"{self.type} {shape_text(self.shape)}"


ABSENT = TensorType((), NumberType(""), None)


@dataclass(frozen=True, slots=True, eq=False)
class Layer:
    id: str
    name: str
    type: str
    data: dict[str, str]
    inputs: dict[str, TensorType]
    outputs: dict[str, TensorType]

    def input(self, index: int) -> TensorType:
        return self.inputs.get(str(index)) or ABSENT


@dataclass(frozen=True, slots=True)
class Constant:
    name: str
    type: NumberType
    shape: tuple[int, ...]
    offset: int
    size: int

    @property
    def end(self) -> int:
        return self.offset + self.size


@dataclass(frozen=True, eq=False)
class Graph:
    layers: dict[str, Layer]
    """Those in the body of a loop too, each with the loop's id before its own."""
    edges: tuple[tuple[Address, Address], ...]
    constants: tuple[Constant, ...]
    info: dict[str, str]
    """`rt_info`, with nested names joined by slashes."""

    def of_type(self, *types: str) -> list[Layer]:
        return [layer for layer in self.layers.values() if layer.type in types]

    @functools.cached_property
    def _sources(self) -> dict[Address, str]:
        return {target: source[0] for source, target in self.edges}

    @functools.cached_property
    def _readers(self) -> dict[str, list[Address]]:
        readers = defaultdict(list)
        for source, target in self.edges:
            readers[source[0]].append(target)
        return readers

    def source(self, layer: Layer, port: int | str) -> Layer | None:
        return self.layers.get(self._sources.get((layer.id, str(port)), ""))

    def readers(self, layer: Layer) -> list[tuple[Layer, str]]:
        return [(self.layers[id], port) for id, port in self._readers.get(layer.id, ()) if id in self.layers]

    @functools.cached_property
    def inputs(self) -> dict[Layer, TensorType]:
        """Type and shape come from the layer's data, as OpenVINO reads them."""
        return {
            layer: TensorType(
                next((port.names for port in layer.outputs.values() if port.names), (layer.name,)),
                NumberType.from_ir(layer.data.get("element_type", "")),
                parse_shape(layer.data.get("shape", "...")),
            )
            for layer in self.of_type("Parameter")
        }

    def parameter(self, name: str) -> Layer | None:
        """An empty name asks for the first input."""
        return next((layer for layer, tensor in self.inputs.items() if not name or name in tensor.names), None)

    def input(self, name: str) -> TensorType | None:
        layer = self.parameter(name)
        return self.inputs[layer] if layer else None

    @functools.cached_property
    def outputs(self) -> list[TensorType]:
        outputs = []
        for layer in self.of_type("Result"):
            source = self.source(layer, 0)
            port = layer.input(0)
            names = [name for tensor in source.outputs.values() for name in tensor.names] if source else []
            outputs.append(TensorType((*names, *layer.data.get("output_names", "").split(",")), port.type, port.shape))
        return outputs

    def output(self, name: str = "") -> TensorType | None:
        return next((tensor for tensor in self.outputs if not name or name in tensor.names), None)


def shape_text(shape: Shape | None) -> str:
    return "[...]" if shape is None else f"[{','.join('?' if size is None else str(size) for size in shape)}]"


def parse_shape(text: str) -> Shape | None:
    text = text.strip("[] ")
    return None if text == "..." else tuple(_axis(size) for size in text.split(",") if size.strip())


@functools.lru_cache(maxsize=1024)
def _axis(text: str | None) -> int | None:
    text = (text or "").strip()
    return int(text) if text.isascii() and text.isdigit() and len(text) < 19 else None


def constant_of(layer: Layer) -> Constant:
    return _constant(layer.name, layer.data)


def _constant(name: str, data: dict[str, str]) -> Constant:
    offset = _axis(data.get("offset"))
    size = _axis(data.get("size"))
    shape = parse_shape(data.get("shape", "..."))
    if offset is None or size is None or shape is None or None in shape or len(shape) > 16:
        raise ValueError(f"has a constant, {name[:80]!r}, without a valid shape, offset or size")
    kind = NumberType.from_ir(data.get("element_type", ""))
    axes = tuple(axis or 0 for axis in shape)
    if size * 8 < math.prod(axes) * kind.bits:
        raise ValueError(f"has a constant, {name[:80]!r}, whose shape needs more than its {size:,} bytes")
    return Constant(name, kind, axes, offset, size)


@functools.lru_cache(maxsize=8)  # a build reads its graphs as it finishes the directory, and as it checks it
def parse_graph(text: str) -> Graph:
    """Raises ValueError with a cause that can follow the file's name."""
    collecting = gc.isenabled()
    gc.disable()  # a graph is a hundred thousand new objects and no garbage; collecting doubles the time
    try:
        return _parse_graph(text)
    finally:
        if collecting:
            gc.enable()


def _parse_graph(text: str) -> Graph:
    if "<!DOCTYPE" in text or "<!ENTITY" in text:
        raise ValueError("declares XML entities, which no OpenVINO graph has, so it was not read")
    try:
        root = ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        problem = "is cut short" if "</net>" not in text[-200:] and "<net" in text[:200] else "is not valid XML"
        raise ValueError(f"{problem} ({error})") from error
    if root.tag != "net" or root.find("layers/layer") is None:
        raise ValueError("is XML, but not an OpenVINO graph")
    layers: dict[str, Layer] = {}
    edges = []
    bodies = [("", root)]
    for prefix, body in bodies:
        for element in body.iterfind("layers/layer"):
            layer = _layer(element, prefix)
            if layer.id == prefix or not layer.type or layers.setdefault(layer.id, layer) is not layer:
                raise ValueError(f"has a layer, {layer.name[:80]!r}, without a type or an id of its own")
            if (inner := element.find("body")) is not None and len(prefix) < _LONGEST_PREFIX:
                bodies.append((f"{layer.id}/", inner))
        edges += [(_end(edge, "from", prefix), _end(edge, "to", prefix)) for edge in body.iterfind("edges/edge")]
    constants = (_constant(e.get("name", ""), _data(e)) for e in root.iter("layer") if e.get("type") == "Const")
    return Graph(layers, tuple(edges), tuple(constants), dict(_info(root.find("rt_info"), "")))


def _data(element: ElementTree.Element) -> dict[str, str]:
    data = element.find("data")
    return {} if data is None else data.attrib


def _end(edge: ElementTree.Element, side: str, prefix: str) -> Address:
    return prefix + edge.get(f"{side}-layer", ""), edge.get(f"{side}-port", "")


def _layer(element: ElementTree.Element, prefix: str) -> Layer:
    data = _data(element)
    if names := element.get("output_names"):
        data = {**data, "output_names": names}
    inputs = _ports(element.find("input"))
    outputs = _ports(element.find("output"))
    kind = element.get("type", "")
    if prefix and kind in ("Parameter", "Result"):  # they are no ports of the graph
        kind = f"Body{kind}"
    return Layer(prefix + element.get("id", ""), element.get("name", ""), kind, data, inputs, outputs)


def _ports(element: ElementTree.Element | None) -> dict[str, TensorType]:
    if element is None:
        return {}
    ports = {}
    for port in element:
        axes = [child.text for child in port if child.tag == "dim"]
        ports[port.get("id", "")] = _tensor_type(port.get("names", ""), port.get("precision", ""), *axes)
    return ports


@functools.lru_cache(maxsize=256)
def _tensor_type(names: str, precision: str, *axes: str | None) -> TensorType:
    """Most of a graph's twenty thousand ports are alike."""
    return TensorType(tuple(filter(None, names.split(","))), NumberType.from_ir(precision), tuple(map(_axis, axes)))


def _info(element: ElementTree.Element | None, prefix: str) -> Iterator[tuple[str, str]]:
    if element is None or prefix.count("/") > 4:
        return
    for child in element:
        name = prefix + (child.get("name", "") if child.tag == "info" else child.tag)
        if (value := child.get("value")) is not None:
            yield name, value
        yield from _info(child, f"{name}/")
