"""Whether each graph is whole, and takes exactly the inputs that a runtime feeds."""

from collections import Counter
from collections.abc import Iterator

from vlmconvert.core.wording import counted, listed, shortened
from vlmconvert.families import Port, Role, Submodel
from vlmconvert.ir.graph import Graph, shape_text
from vlmconvert.kinds import Device
from vlmconvert.modeldir.directory import Blocked
from vlmconvert.modeldir.model import Model

from ..check import Check
from ..rule import Fault, rule

EXPORT_AGAIN = "Export the submodel again, and leave its graph as the exporter wrote it."


@rule("PARAM001", "error", marks_faulty=True)
def dangling_edge(model: Model, check: Check) -> Iterator[Fault]:
    """An edge names a layer or port that is not there, or a layer lacks one of its inputs.

    This is what removing a parameter from the XML by hand leaves behind. OpenVINO refuses to read the graph.
    """
    for file, graph in check.graphs([*model.directory.graph_files, *model.directory.static_graph_files]):
        problems = []
        for (source, source_port), (target, target_port) in graph.edges:
            if source not in graph.layers or source_port not in graph.layers[source].outputs:
                reader = repr(shortened(graph.layers[target].name)) if target in graph.layers else "an edge"
                problems.append(f"{reader} reads layer {shortened(source)}, port {shortened(source_port)}")
            elif target not in graph.layers or target_port not in graph.layers[target].inputs:
                problems.append(f"an edge leads to layer {shortened(target)}, port {shortened(target_port)}")
        problems = [f"{problem}, which does not exist" for problem in problems]
        fed = {target for _, target in graph.edges}
        unfed = (
            (layer, port) for layer in graph.layers.values() for port in layer.inputs if (layer.id, port) not in fed
        )
        problems = problems or [f"nothing feeds port {port} of {shortened(layer.name)!r}" for layer, port in unfed]
        if problems:
            yield Fault(file, f"The graph has {counted(len(problems), 'broken edge')}: {problems[0]}.", EXPORT_AGAIN)


@rule("PARAM002", "error", marks_faulty=True)
def stateless_language_model(model: Model, check: Check) -> Iterator[Fault]:
    """The language model keeps no KV cache of its own.

    Both runtimes expect the cache as state inside the graph, reordered by `beam_idx`. An export with
    `--disable-stateful`, or one converted from ONNX, fails on every device.
    """
    graph = model.graph(Role.LANGUAGE)
    if not graph.of_type("ReadValue", "Assign"):
        caches = sum("past" in name for tensor in graph.inputs.values() for name in tensor.names[:1])
        message = f"The graph has no state{f', and takes its cache as {caches} inputs' if caches else ''}."
        yield Fault(model.file_of(Role.LANGUAGE), message, "Export it again without --disable-stateful.")


@rule("PARAM003", "error", marks_faulty=True)
def unpaired_state(model: Model, check: Check) -> Iterator[Fault]:
    """A state variable is read but never written, or written but never read.

    OpenVINO refuses such a graph, or the layer forgets every earlier token.
    """
    graph = model.graph(Role.LANGUAGE)
    reads, writes = (
        Counter(layer.data.get("variable_id") for layer in graph.of_type(t)) for t in ("ReadValue", "Assign")
    )
    unpaired = [variable for variable in reads | writes if (reads[variable], writes[variable]) != (1, 1)]
    if unpaired:
        variable = unpaired[0]
        message = (
            f"{shortened(variable)!r} has {reads[variable]} ReadValue and {writes[variable]} Assign, not one of each."
        )
        yield Fault(model.file_of(Role.LANGUAGE), message, EXPORT_AGAIN, reads[variable], writes[variable])


def _input_differences(model: Model, check: Check) -> Iterator[tuple[Submodel, list[str], list[str]]]:
    """Each submodel with the inputs that nobody feeds, and the fed ones that it lacks."""
    for submodel in model.submodels:
        with check.part():
            graph = model.directory.graph(submodel.xml)
            if submodel.inputs is None:
                raise Blocked(f"the inputs of {submodel.name} are not known for this family")
            bound = {graph.parameter(port.name) for port in submodel.inputs}
            unfed = [tensor.names[0] for layer, tensor in graph.inputs.items() if layer not in bound]
            yield submodel, unfed, [port.name or "an input" for port in submodel.inputs if _lacks(graph, port)]


def _lacks(graph: Graph, port: Port) -> bool:
    return not port.optional and graph.parameter(port.name) is None


@rule("PARAM004", "error", marks_faulty=True)
def absent_input(model: Model, check: Check) -> Iterator[Fault]:
    """A graph lacks an input that the runtime feeds.

    The runtime says `Port for tensor name ... was not found`. The usual causes are a language model exported for
    text only, which takes `input_ids`, and a submodel from another family.
    """
    for submodel, unfed, absent in _input_differences(model, check):
        if absent:
            instead = f" It takes {shortened(listed(unfed), 200)} instead." if unfed else ""
            message = (
                f"Runtimes feed {listed(absent)} to the {submodel.name} submodel, which has no such input.{instead}"
            )
            yield Fault(submodel.xml, message, EXPORT_AGAIN, listed(absent), listed(unfed) or None)


@rule("PARAM005", "error", marks_faulty=True)
def unfed_input(model: Model, check: Check) -> Iterator[Fault]:
    """A graph has an input that no runtime feeds.

    The input stays an empty tensor, and inference fails in whichever layer reads it first. An input that nothing
    reads is a warning.
    """
    for submodel, unfed, _ in _input_differences(model, check):
        if unfed:
            graph = model.directory.graph(submodel.xml)
            read = any(graph.readers(layer) for layer in map(graph.parameter, unfed) if layer)
            fed = listed(port.name or "one unnamed input" for port in submodel.inputs or ())
            message = f"The graph takes {shortened(listed(unfed), 200)}, but runtimes feed only {fed}."
            yield Fault(submodel.xml, message, EXPORT_AGAIN, fed, listed(unfed), None if read else "warning")


@rule("PARAM006", "error", marks_faulty=True)
def reshaped_language_model(model: Model, check: Check) -> Iterator[Fault]:
    """The language model's sequence length was made static.

    The NPU plugin makes its own static graphs from the dynamic one. A graph reshaped by hand loads and then fails on
    a tensor's size at the first prompt. GenAI's default CPU backend hides this, since it rewrites the inputs; for
    that target the finding is a warning.
    """
    graph = model.graph(Role.LANGUAGE)
    for name, axis in (("inputs_embeds", 1), ("attention_mask", -1), ("position_ids", -1)):
        if (tensor := graph.input(name)) and tensor.axis(axis) is not None:
            hidden = model.target.genai and model.target.device != Device.NPU
            yield Fault(
                model.file_of(Role.LANGUAGE),
                f"{name} has the shape {shape_text(tensor.shape)}, but runtimes feed any number of tokens.",
                "Use the dynamic graph. For the NPU, set the lengths with MAX_PROMPT_LEN and MIN_RESPONSE_LEN.",
                "a dynamic length",
                tensor.axis(axis),
                "warning" if hidden else None,
            )
            return
