"""Which passes for speed a directory's graphs have."""

from vlmconvert.ir.graph import Graph
from vlmconvert.kinds import Speedup

FOR_THE_CPU = (Speedup.WINDOW_ATTENTION, Speedup.IMAGE_BY_IMAGE)
"""They take the masks away by which the GPU plugin finds the layers for its own kernel."""


def speedups_in(graph: Graph) -> list[Speedup]:
    names = {layer.name for layer in graph.layers.values()}
    return [speedup for speedup in Speedup if speedup in names]
