"""The layers of a language model that read an input which a runtime's rewrite removes."""

from vlmconvert.ir.graph import Graph, Layer

ATTENTION = "ScaledDotProductAttention"
_MASK_PORT = "3"


def _upstream(graph: Graph, ends: list[Layer], not_through: tuple[str, str] | None = None) -> set[Layer]:
    """These layers and all that they depend on. `not_through` is a layer's type and one of its ports."""
    found = set(ends)
    pending = list(ends)
    while pending:
        layer = pending.pop()
        for port in layer.inputs:
            source = graph.source(layer, port)
            if source and source not in found and (layer.type, port) != not_through:
                found.add(source)
                pending.append(source)
    return found


def _is_cache_reorder(graph: Graph, layer: Layer) -> bool:
    source = graph.source(layer, 0) if layer.type == "Gather" else None
    if source and source.type == "Convert":
        source = graph.source(source, 0)
    return source is not None and source.type == "ReadValue"


def stray_beam_reader(graph: Graph) -> Layer | None:
    beam = graph.parameter("beam_idx")
    readers = graph.readers(beam) if beam else []
    return next((layer for layer, port in readers if port != "1" or not _is_cache_reorder(graph, layer)), None)


def _stray_mask_reader(graph: Graph) -> Layer | None:
    """A reader of the mask that reaches an output by another way than attention's mask port."""
    needed = _upstream(graph, graph.of_type("Result"), not_through=(ATTENTION, _MASK_PORT))
    mask = graph.parameter("attention_mask")
    readers = graph.readers(mask) if mask in needed and mask else []
    return next((layer for layer, _ in readers if layer in needed and layer.type != ATTENTION), None)


def stray_cache_reader(graph: Graph) -> tuple[str, Layer] | None:
    for state in graph.of_type("ReadValue"):
        variable = state.data.get("variable_id", "")
        if not variable.startswith("past_key_values"):
            continue
        pending = [state]
        seen = set()
        while pending:
            for reader, _ in graph.readers(pending.pop()):
                if reader.type == "Convert" or _is_cache_reorder(graph, reader):
                    if reader not in seen:
                        pending.append(reader)
                        seen.add(reader)
                elif reader.type not in ("Concat", "ShapeOf"):
                    return variable.partition("present")[0], reader
    return None


def paged_attention_suspects(graph: Graph) -> dict[str, Layer]:
    """Return a reader that may be left dangling, by the name of the input that it reads."""
    readers = {"beam_idx": stray_beam_reader(graph), "attention_mask": _stray_mask_reader(graph)}
    return {name: reader for name, reader in readers.items() if reader}


def _after_output_layer(graph: Graph, last: Layer) -> list[Layer]:
    """The layers from the logits back to the output layer, if the NPU plugin cuts them off with it."""
    for form in (("Add",), ("Transpose",), ("Multiply", "Tanh", "Divide")):
        chain = [last]
        while len(chain) <= len(form) and (source := graph.source(chain[-1], 0)):
            chain.append(source)
        if tuple(layer.type for layer in chain) == (*form, "MatMul"):
            return chain[:-1]
    return []


def stray_head_reader(graph: Graph) -> Layer | None:
    """A layer after the output layer that needs more than the hidden state."""
    lasts = (graph.source(result, 0) for result in graph.of_type("Result"))
    last = next((layer for layer in lasts if layer and any("logits" in t.names for t in layer.outputs.values())), None)
    for layer in _after_output_layer(graph, last) if last else ():
        operand = graph.source(layer, 1)
        if operand and not _upstream(graph, [operand]).isdisjoint(graph.of_type("Parameter", "ReadValue")):
            return layer
    return None
