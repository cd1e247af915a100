"""The largest activations of one real prompt, computed in f32 on the CPU."""

from typing import Any, Never

import numpy as np

from vlmconvert.core.images import shape_image
from vlmconvert.core.worker_messages import Emit
from vlmconvert.runtime.generation_jobs import GenerationRequest


def _has_weights(node: Any) -> bool:
    source = node.input_value(1).get_node()
    while source.get_type_name() in ("Convert", "Multiply", "Subtract", "Reshape", "Transpose"):
        source = source.input_value(0).get_node()
    return bool(source.get_type_name() == "Constant")


def _watch(model: Any) -> list[str]:
    """Add an output for the peak of each linear layer and each sum of them. Masks are huge on purpose."""
    from openvino import opset13

    watched: dict[str, Any] = {}
    for node in model.get_ordered_ops():
        kind = node.get_type_name()
        is_sum = kind == "Add" and any(value.get_node().get_friendly_name() in watched for value in node.input_values())
        if is_sum or (kind == "MatMul" and _has_weights(node)):
            watched[node.get_friendly_name()] = node
    for node in watched.values():
        peak = opset13.reduce_max(opset13.absolute(node), list(range(len(node.get_output_partial_shape(0)))))
        model.add_results([opset13.result(peak)])
    return list(watched)


def measure_peaks(request: GenerationRequest, emit: Emit[Never]) -> dict[str, tuple[str, float]]:
    """By submodel: the layer with the largest magnitude, and that magnitude."""
    from vlmconvert.runtime.graph_session import GraphSession

    layers: dict[str, list[str]] = {}
    session = GraphSession(request.load, lambda name, model: layers.update({name: _watch(model)}))
    (scenario,) = request.scenarios
    session.say(scenario.text, [shape_image(*image, request.image_size) for image in scenario.images], 1)
    found = {}
    for (name, _), infer_request in session.requests.items():
        if names := layers[name]:
            values = np.nan_to_num(
                [float(tensor.data) for tensor in infer_request.output_tensors[-len(names) :]], nan=np.inf
            )
            found[name] = (names[int(values.argmax())], float(values.max()))
    return found
