"""Read an ONNX submodel and give it the ports that the family's runtimes use."""

from dataclasses import dataclass
from pathlib import Path

from vlmconvert.core.progress import Step
from vlmconvert.core.worker_messages import Emit
from vlmconvert.families import Role, Submodel
from vlmconvert.kinds import NumberType

from ..source.onnx_submodel import map_inputs


@dataclass(frozen=True)
class ImportOnnx:
    file: Path
    submodel: Submodel
    xml: Path


def import_onnx(request: ImportOnnx, emit: Emit[Step]) -> None:
    import openvino
    from openvino.preprocess import PrePostProcessor

    submodel = request.submodel
    model = openvino.Core().read_model(request.file)
    inputs = {
        port.any_name: (NumberType.from_ir(port.element_type.get_type_name()), len(port.partial_shape))
        for port in model.inputs
    }
    mapping = map_inputs(inputs, submodel)
    steps = PrePostProcessor(model)
    for name, port in mapping.items():
        if inputs[name][0] not in port.types:
            steps.input(name).tensor().set_element_type(getattr(openvino.Type, port.types[0].name))
    for index in range(len(model.outputs)):
        steps.output(index).tensor().set_element_type(openvino.Type.f32)
    model = steps.build()
    for tensor, port in [(model.input(name).get_tensor(), port) for name, port in mapping.items()]:
        tensor.set_names({port.name or "input"})
    model.output(0).get_tensor().set_names(
        {"inputs_embeds" if submodel.role == Role.TEXT_EMBEDDINGS else "last_hidden_state"}
    )
    openvino.save_model(model, request.xml, compress_to_fp16=False)
