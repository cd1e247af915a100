"""Write the static graphs, and make sure that no dynamic operation is left in them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.progress import Step
from vlmconvert.core.textfiles import write_json
from vlmconvert.core.wording import counted, shortened
from vlmconvert.core.worker_messages import Emit
from vlmconvert.families import CallGraph, Family, Role, Settings, Submodel
from vlmconvert.modeldir.files import STATIC_FOLDER, STATIC_INDEX
from vlmconvert.modeldir.static_set import StaticShapes, phases_of, static_file

from .static_graphs import StaticGraph


@dataclass(frozen=True)
class MakeStatic:
    folder: Path
    family: Family
    settings: Settings
    shapes: StaticShapes
    submodels: tuple[str, ...]
    in_place: tuple[str, ...]
    """Those that the target's runtime always feeds one shape, so that the static graph can be the only one."""


def write_static_graphs(request: MakeStatic, emit: Emit[Step]) -> None:
    folder = request.folder
    shapes = request.shapes
    (folder / STATIC_FOLDER).mkdir()
    submodels = list(map(request.family.submodel, request.submodels))
    vision_shapes = {} if all(submodel.takes_tokens for submodel in submodels) else _vision_shapes(request)
    weights = {}
    for submodel in submodels:
        emit(Step(f"Making {submodel.name} static"))
        for phase in phases_of(submodel):
            graph = StaticGraph(folder / submodel.xml)
            if phase:
                _fix_for_text(graph, request, submodel, phase)
            else:
                graph.fix_inputs(vision_shapes[submodel.name])
                graph.multiply_patches()
            file = submodel.xml if submodel.name in request.in_place else static_file(submodel, phase)
            _write_checked(graph, folder / file, submodel)
            weights[file] = submodel.bin
    lengths = {"max_prompt_len": shapes.max_prompt_len, "min_response_len": shapes.min_response_len}
    write_json(folder / STATIC_INDEX, {"image_size": str(shapes.image_size), **lengths, "weights": weights})


def _vision_shapes(request: MakeStatic) -> dict[str, Mapping[str, Sequence[int]]]:
    """Encode a blank image with graphs that only infer their output's shape, and note what each is fed."""
    import openvino
    from PIL import Image

    fed: dict[str, Mapping[str, Sequence[int]]] = {}
    outputs: dict[str, Any] = {}

    def note(name: str, inputs: dict[str, Any]) -> Any:
        if name not in fed:
            fed[name] = {port: value.shape for port, value in inputs.items()}
            model = openvino.Core().read_model(request.folder / request.family.submodel(name).xml)
            try:
                model.reshape({model.input(port or 0): list(shape) for port, shape in fed[name].items()})
                outputs[name] = [np.zeros(list(output.shape), np.float32) for output in model.outputs]
            except RuntimeError as error:
                message = f"The {name} graph does not take the shapes {fed[name]}, which its settings call for."
                raise VlmconvertError(
                    message, f"Set submodels.{name}.static to false to see what the checks say."
                ) from error
        return outputs[name]

    assert request.family.encoder
    request.family.encoder.encode(CallGraph(note), request.settings, Image.new("RGB", request.shapes.image_size))
    return fed


def _fix_for_text(graph: StaticGraph, request: MakeStatic, submodel: Submodel, phase: str) -> None:
    shapes = request.shapes
    new = shapes.max_prompt_len if phase == "prefill" else 1
    past = 0 if phase == "prefill" else shapes.capacity - 1
    if submodel.role == Role.TEXT_EMBEDDINGS:
        graph.fix_inputs({"": (1, new)})
        return
    inputs = graph.inputs()
    width = int(inputs["inputs_embeds"].findall("output/port/dim")[-1].text or 0)
    assert request.family.encoder
    step = request.family.encoder.text_step(request.settings, np.empty((new, width)))
    step = replace(step, mask=np.ones(past + new))
    ports = [port for port in submodel.inputs or () if port.name in inputs]
    graph.fix_inputs({port.name: port.feed(step).shape for port in ports if port.feed})
    graph.expose_cache(past)
    if new > 1:
        graph.score_last_token_only()


def _write_checked(graph: StaticGraph, path: Path, submodel: Submodel) -> None:
    import openvino

    graph.write(path)
    nodes = {
        node.get_friendly_name(): node for node in openvino.Core().read_model(path, graph.weights).get_ordered_ops()
    }
    dynamic = [
        name for name, node in nodes.items() if any(port.get_partial_shape().is_dynamic for port in node.outputs())
    ]
    if dynamic:
        message = (
            f"In {submodel.name}, {counted(len(dynamic), 'operation')} stay dynamic, first {shortened(dynamic[0])!r}."
        )
        raise VlmconvertError(message, f"Set submodels.{submodel.name}.static to false.")
    graph.record_shapes(lambda name, index: list(nodes[name].output(index).shape))
    graph.write(path)
