"""Whether the graphs in static/ are static, and still fit the rest of the directory."""

from collections.abc import Iterator

from vlmconvert.core.wording import counted, listed, shortened
from vlmconvert.families import Role, Submodel
from vlmconvert.ir.graph import ABSENT, Graph, shape_text
from vlmconvert.modeldir.directory import Blocked
from vlmconvert.modeldir.files import STATIC_INDEX
from vlmconvert.modeldir.model import Model
from vlmconvert.modeldir.static_set import has_static_graphs, read_shapes, static_files

from ..check import Check, NotApplicable
from ..rule import Fault, rule

_BUILD_AGAIN = "Build again; the static graphs are derived from the others and from `prompt`."


def _static_graphs(model: Model, check: Check) -> Iterator[tuple[Submodel, str, Graph]]:
    if not has_static_graphs(model.directory):
        raise NotApplicable("the directory has no static/ folder")
    for submodel in model.submodels:
        present = [file for file in static_files(submodel) if file in model.directory.sizes]
        for file, graph in check.graphs(present):
            yield submodel, file, graph


@rule("STATIC001", "error", marks_faulty=True)
def incomplete_static_set(model: Model, check: Check) -> Iterator[Fault]:
    """static/ lacks its shapes.json, or a graph that shapes.json lists.

    The prompt needs the prefill graph and each further token the decode graph, so neither runs alone.
    """
    if not has_static_graphs(model.directory):
        raise NotApplicable("the directory has no static/ folder")
    present = model.directory.sizes
    named = model.directory.values(STATIC_INDEX, optional=True).get("weights")
    wanted = [
        STATIC_INDEX,
        *(file for file in (named if isinstance(named, dict) else ()) if file.startswith("static/")),
    ]
    if absent := [file for file in wanted if file not in present]:
        yield Fault(shortened(absent[0]), f"The static set lacks {shortened(listed(absent), 200)}.", _BUILD_AGAIN)


@rule("STATIC002", "error", marks_faulty=True)
def static_graph_is_foreign(model: Model, check: Check) -> Iterator[Fault]:
    """A static graph was not made from the submodel whose weights it reads.

    It has no .bin of its own, and finds its constants at fixed offsets in the one at the top of the directory. After
    that submodel is replaced or compressed again, it reads noise.
    """
    for submodel, file, graph in _static_graphs(model, check):
        with check.part():
            places = {(constant.offset, constant.size) for constant in model.directory.graph(submodel.xml).constants}
            strays = [constant for constant in graph.constants if (constant.offset, constant.size) not in places]
            if strays:
                message = f"{counted(len(strays), 'constant')} of it are not where {submodel.xml} has any."
                yield Fault(file, message, _BUILD_AGAIN, also=tuple(static_files(submodel)))


@rule("STATIC003", "error", marks_faulty=True)
def static_graph_is_dynamic(model: Model, check: Check) -> Iterator[Fault]:
    """A graph in static/ has a dynamic dimension.

    The NPU's compiler says `Upper bounds were not specified`, and `to_shape was called on a dynamic shape` is what a
    caller gets who asks for the input's size.
    """
    for _, file, graph in _static_graphs(model, check):
        tensors = [
            *graph.inputs.items(),
            *((layer, t) for layer in graph.layers.values() for t in layer.outputs.values()),
        ]
        for layer, tensor in tensors:
            if tensor.shape is None or None in tensor.shape:
                yield Fault(file, f"{shortened(layer.name)!r} has the shape {shape_text(tensor.shape)}.", _BUILD_AGAIN)
                break


@rule("STATIC004", "error", after=("FILE005", "SHAPE005", "PROMPT006"))
def static_shape_mismatch(model: Model, check: Check) -> Iterator[Fault]:
    """A static graph has another size than shapes.json and the image settings call for.

    Changing `max_pixels` or `num_crops` after the build changes the patches that an image of the stated size gives.
    The static graph then refuses its input.
    """
    for submodel, file, graph in _static_graphs(model, check):
        shapes = read_shapes(model.directory)
        imaging = model.imaging
        if imaging.layout is None:
            raise Blocked(f"the image sizes of {model.family.title} are not known")
        first = graph.input(submodel.first_port) or ABSENT
        output = graph.output() or ABSENT
        pairs: list[tuple[str, int | None, int | None]] = []
        if submodel.takes_tokens:
            is_prefill = file.endswith("prefill.xml")
            mask = graph.input("attention_mask") or ABSENT
            pairs.append(("new tokens", shapes.max_prompt_len if is_prefill else 1, first.axis(1)))
            pairs.append(("tokens in all", shapes.max_prompt_len if is_prefill else shapes.capacity, mask.axis(1)))
        else:
            layout = model.layout(shapes.image_size)
            if submodel.puts_out_whole_image:
                pairs.append((f"rows for {shapes.image_size}", layout.rows, output.axis(-2)))
            elif submodel.role == Role.VISION:
                pairs.append(
                    (
                        f"inputs along one side for {shapes.image_size}",
                        layout.encoder_input[-2],
                        first.axis(-2),
                    )
                )
        for what, expected, actual in pairs:
            if expected and actual and expected != actual:
                yield Fault(
                    file,
                    f"The graph has {actual} {what}, but the settings give {expected}.",
                    _BUILD_AGAIN,
                    expected,
                    actual,
                )
                return
