"""The limits on an image that a vision graph of the generic form holds. Each is the attribute of one layer."""

from vlmconvert.families import PIXEL_NODES, Carried, Values
from vlmconvert.ir.graph import Graph

_PREFIX = f"{PIXEL_NODES}limit/"


def limit_node(name: str) -> str:
    return _PREFIX + name


def wanted_limits(carried: Carried, values: Values) -> dict[str, int]:
    """By layer. With positions in three axes there are none, since GenAI scales the image."""
    limits = {} if carried.has_three_axes else carried.cutting.limits(values)
    return {limit_node(name): limit for name, limit in limits.items()}


def limits_in(graph: Graph) -> dict[str, int]:
    stated = {layer.name: layer.data.get("max", "") for layer in graph.of_type("Clamp")}
    return {name: int(limit) for name, limit in stated.items() if name.startswith(_PREFIX) and limit.isdecimal()}
