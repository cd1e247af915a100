"""Where a vision graph takes the positions of its patches from."""

from vlmconvert.ir.graph import Graph, Layer, parse_shape

FED = "patch_position_ids"
"""The exporter's input. A constant of this name holds what optimum-intel feeds."""
BUILT_IN = "patch_positions"
"""The constant that a build puts in its place, and the pass that does so."""


def wrong_positions(graph: Graph, patches: int) -> Layer | None:
    """The layer that supplies the positions, unless it is the built-in constant for a tile of so many patches."""
    for layer in graph.of_type("Parameter", "Const"):
        names = {layer.name, *(name for port in layer.outputs.values() for name in port.names)}
        if FED in names and graph.readers(layer):
            return layer
        if BUILT_IN in names and parse_shape(layer.data.get("shape", "...")) != (1, patches):
            return layer
    return None
