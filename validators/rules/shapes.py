"""Whether the submodels fit one another and their config."""

import statistics
from collections.abc import Iterator

from vlmconvert.core.wording import listed
from vlmconvert.families import Role
from vlmconvert.ir.graph import TensorType, parse_shape
from vlmconvert.ir.weights import table_rows
from vlmconvert.kinds import F32
from vlmconvert.modeldir.directory import Blocked
from vlmconvert.modeldir.files import CONFIG
from vlmconvert.modeldir.model import Model

from ..check import Check
from ..rule import Fault, rule
from .parameters import EXPORT_AGAIN

SAME_EXPORT = "Take all submodels from one export of one model."


def _width(tensor: TensorType | None) -> int | None:
    return tensor.axis(-1) if tensor else None


@rule("SHAPE001", "error", marks_faulty=True)
def wrong_port(model: Model, check: Check) -> Iterator[Fault]:
    """An input or output has another type or rank than the runtime uses.

    GenAI sets tensors of fixed types and reads outputs as f32, and fails with a message about a tensor's type or
    shape. Qwen's `position_ids` have a leading axis for time, height and width.
    """
    for submodel in model.submodels:
        with check.part():
            graph = model.directory.graph(submodel.xml)
            wrong: list[tuple[str, str, TensorType | None]] = []
            for port in submodel.inputs or ():
                tensor = graph.input(port.name)
                if tensor is None:
                    continue
                rank_fits = port.rank is None or tensor.shape is None or len(tensor.shape) == port.rank
                if (
                    tensor.type not in port.types
                    or not rank_fits
                    or port.leading not in (None, tensor.axis(0) or port.leading)
                ):
                    leading = f", the first of size {port.leading}" if port.leading else ""
                    axes = f" with {port.rank} axes{leading}" if port.rank else ""
                    wrong.append((f"The input {tensor.names[0]}", f"{listed(port.types, 'or')}{axes}", tensor))
            output = graph.output(submodel.output_name)
            if output is None:
                wrong.append(("The output", submodel.output_name or "an output", None))
            elif submodel.output_rank and (
                output.type != F32 or len(output.shape or ()) not in (0, submodel.output_rank)
            ):
                wrong.append(("The output", f"f32 with {submodel.output_rank} axes", output))
            if wrong:
                what, expected, actual = wrong[0]
                message = f"{what} is {actual or 'absent'}, but runtimes use {expected}."
                yield Fault(submodel.xml, message, EXPORT_AGAIN, expected, actual)


@rule("SHAPE002", "error", marks_faulty=True)
def width_mismatch(model: Model, check: Check) -> Iterator[Fault]:
    """The embeddings that one submodel outputs have another width than the next submodel takes.

    Text and image embeddings are joined into the language model's `inputs_embeds`, so all three widths must be equal.
    Submodels from two sizes of a model fail on a tensor's shape. The finding names the one that differs from the other
    two.
    """
    widths: dict[str, int | None] = {}
    with check.part():
        widths[Role.LANGUAGE] = _width(model.graph(Role.LANGUAGE).input("inputs_embeds"))
    with check.part():
        widths[Role.TEXT_EMBEDDINGS] = _width(model.graph(Role.TEXT_EMBEDDINGS).output())
    with check.part():
        if not (last := model.family.image_rows_from):
            raise Blocked("the submodel that outputs the image embeddings is not known for this family")
        widths[last] = _width(model.graph(last).output())
    known = {name: width for name, width in widths.items() if width}
    if known:
        common = statistics.mode(known.values())
        agreeing = listed(name for name, width in known.items() if width == common)
        for name, width in known.items():
            if width != common:
                message = f"The embeddings of {name} have {width} values, but those of {agreeing} have {common}."
                yield Fault(model.file_of(name), message, SAME_EXPORT, common, width)

    for submodel in model.submodels:
        if submodel.feeds:
            giver = submodel.name
            taker, port = submodel.feeds
            with check.part():
                given = _width(model.graph(giver).output())
                taken = _width(model.graph(taker).input(port))
                if given and taken and given != taken:
                    message = f"The embeddings of {giver} have {given} values, but the {taker} takes {taken}."
                    yield Fault(model.file_of(giver), message, SAME_EXPORT, taken, given)


@rule("SHAPE003", "error", marks_faulty=True)
def vocabulary_mismatch(model: Model, check: Check) -> Iterator[Fault]:
    """The language model can choose tokens that the embedding table does not have.

    OpenVINO looks up zeros for a row past the end, so the answer goes wrong without an error. A table that is longer
    than the logits is a warning: it suggests submodels from two models.
    """
    scores = _width(model.graph(Role.LANGUAGE).output())
    rows = table_rows(model.graph(Role.TEXT_EMBEDDINGS))
    if not scores or not rows:
        raise Blocked("the graphs do not show the size of the vocabulary")
    if scores != rows:
        message = f"The table has {rows:,} rows, but the language model scores {scores:,} tokens."
        yield Fault(
            model.file_of(Role.TEXT_EMBEDDINGS),
            message,
            SAME_EXPORT,
            scores,
            rows,
            None if rows < scores else "warning",
        )


@rule("SHAPE004", "warning")
def config_mismatch(model: Model, check: Check) -> Iterator[Fault]:
    """config.json describes another language model than the graph.

    The runtimes take these sizes from the graph, so generation may work. But the file is then probably another
    model's, with its token ids and image settings, and tools that plan memory by it are misled.
    """
    graph = model.graph(Role.LANGUAGE)
    in_graph = {"hidden_size": _width(graph.input("inputs_embeds")), "vocab_size": _width(graph.output())}
    if (carried := model.family.carried) and (width := in_graph["hidden_size"]):
        in_graph["hidden_size"] = width // (1 + carried.feature_levels)
    if model.family.every_layer_has_kv:
        states = graph.of_type("ReadValue")
        in_graph["num_hidden_layers"] = len(states) // 2
        shapes = [parse_shape(state.data.get("variable_shape", "...")) for state in states]
        in_graph["num_key_value_heads"] = next((shape[1] for shape in shapes if shape and len(shape) == 4), None)
    stated = {key: model.text_count(key) for key in in_graph}
    differing = [key for key, value in in_graph.items() if value and stated[key] not in (None, value)]
    if differing:
        message = "; ".join(f"{key} is {stated[key]}, but the graph has {in_graph[key]}" for key in differing)
        fix = "Restore the config.json that the export wrote."
        yield Fault(CONFIG, f"{message}.", fix, in_graph[differing[0]], stated[differing[0]])
