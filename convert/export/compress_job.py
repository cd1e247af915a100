"""Bring one submodel to its weight format."""

import math
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vlmconvert.convert.plan.model import FOUR_BITS, QUANTIZED, SubmodelPlan
from vlmconvert.convert.source.tensors import Tensor
from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.wording import listed
from vlmconvert.core.workers import Emit
from vlmconvert.validators.weights import LARGEST_FP16, parameter_name


@dataclass(frozen=True)
class Compress:
    plans: tuple[SubmodelPlan, ...]
    traced: Path
    output: Path


def compress(request: Compress, emit: Emit) -> None:
    sys.modules["torch"] = None  # type: ignore[assignment]  # NNCF imports it when it can: seconds, and 600 MB
    import openvino

    from vlmconvert.convert.export.onnx_import import read_onnx

    for plan in request.plans:
        traced = request.traced / plan.submodel.xml
        if not plan.submodel.required and not traced.exists():
            continue
        emit({"stage": f"Compressing {plan.submodel.name} to {plan.compression}"})
        model = read_onnx(plan.onnx, plan.submodel) if plan.onnx else openvino.Core().read_model(traced)
        if plan.compression.weights in QUANTIZED:
            model = quantize(model, plan)
        else:
            _store_floats_as(model, plan.compression.weights)
        openvino.save_model(
            model, request.output / plan.submodel.xml, compress_to_fp16=plan.compression.weights == "fp16"
        )
        del model


def quantize(model: Any, plan: SubmodelPlan) -> Any:
    import nncf

    compression = plan.compression
    mode = compression.weights + ("" if compression.weights == "nf4" else "_sym" if compression.symmetric else "_asym")
    options: dict[str, Any] = {"ignored_scope": nncf.IgnoredScope(names=_ignored_nodes(model, plan))}
    if compression.weights in FOUR_BITS:
        # Unless told, NNCF keeps every lookup table in int8, even one that is the whole submodel.
        options |= {
            "group_size": compression.group_size,
            "ratio": compression.ratio,
            "all_layers": plan.submodel.is_table,
        }
    model = nncf.compress_weights(model, mode=nncf.CompressWeightsMode(mode), **options)
    # As optimum-cli does: the f16 KV cache is for uncompressed models, and runtimes choose one for the others.
    if model.has_rt_info(["runtime_options", "KV_CACHE_PRECISION"]):
        kept = {
            key: value
            for key, value in model.get_rt_info("runtime_options").value.items()
            if key != "KV_CACHE_PRECISION"
        }
        model.set_rt_info(kept, "runtime_options")
    return model


def tensor_behind(constant: str, count: int, tensors: tuple[Tensor, ...]) -> Tensor | None:
    """Prefixes differ between a checkpoint and a traced module, so the longest shared ending of the name decides."""
    parts = parameter_name(constant).split(".")[::-1]

    def shared_ending(tensor: Tensor) -> int:
        theirs = tensor.name.split(".")[::-1]
        return next(
            (i for i, (a, b) in enumerate(zip(parts, theirs, strict=False)) if a != b), min(len(parts), len(theirs))
        )

    scores = {tensor: shared_ending(tensor) for tensor in tensors if tensor.count == count}
    best = max(scores.values(), default=0)
    winners = [tensor for tensor, score in scores.items() if score == best]
    return winners[0] if best and len(winners) == 1 else None


def _readers(node: Any) -> list[Any]:
    """The layers that use a weight, past its conversion to f32."""
    readers = [port.get_node() for port in node.output(0).get_target_inputs()]
    return [
        last for reader in readers for last in (_readers(reader) if reader.get_type_name() == "Convert" else [reader])
    ]


def _ignored_nodes(model: Any, plan: SubmodelPlan) -> list[str]:
    nodes, found = set(), set()
    for constant in (node for node in model.get_ops() if plan.ignored and node.get_type_name() == "Constant"):
        tensor = tensor_behind(constant.get_friendly_name(), math.prod(constant.shape), plan.tensors)
        if tensor and tensor.name in plan.ignored:
            nodes |= {reader.get_friendly_name() for reader in _readers(constant)}
            found.add(tensor.name)
    if plan.ignored and not found:
        message = f"ignored_layers finds {listed(sorted(plan.ignored), most=3)}, which the {plan.submodel.name} graph does not use."
        raise VlmconvertError(message, "Remove that entry.")
    return sorted(nodes)


def _store_floats_as(model: Any, weights: str) -> None:
    """Saving narrows f32 to fp16 by itself, but it leaves bf16 as it is and widens nothing."""
    import numpy as np
    import openvino
    from openvino import opset13

    for constant in [node for node in model.get_ops() if node.get_type_name() == "Constant"]:
        stored = constant.get_element_type().get_type_name()
        if stored not in (("bf16", "f16") if weights == "fp32" else ("bf16",)):
            continue
        values = constant.data
        values = (
            (values.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
            if stored == "bf16"
            else values.astype(np.float32)
        )
        if weights == "fp16" and values.size > 1 and (largest := max(values.max(), -values.min())) > LARGEST_FP16:
            message = f"{parameter_name(constant.get_friendly_name())} holds {largest:g}, which is too large for fp16."
            raise VlmconvertError(message, "Use fp32 for this submodel.")
        conversions = [port.get_node() for port in constant.output(0).get_target_inputs()]
        if any(node.get_type_name() != "Convert" for node in conversions):
            continue  # the graph computes in this type here
        replacement = opset13.constant(values.astype(np.float16) if weights == "fp16" else values, shared_memory=True)
        replacement.set_friendly_name(constant.get_friendly_name())
        for conversion in conversions:
            widens = weights == "fp32" and conversion.get_element_type() == openvino.Type.f32
            for port in conversion.output(0).get_target_inputs() if widens else [conversion.input(0)]:
                port.replace_source_output(replacement.output(0))
    model.validate_nodes_and_infer_types()
