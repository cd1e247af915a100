"""Bring one submodel to its weight format."""

import math
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vlmconvert.core import upstream
from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.paths import link
from vlmconvert.core.progress import Step
from vlmconvert.core.wording import listed
from vlmconvert.core.worker_messages import Emit
from vlmconvert.ir.graph import parse_graph
from vlmconvert.ir.retype import retype
from vlmconvert.ir.scan import count_not_finite, pieces
from vlmconvert.ir.weights import parameter_name, weights_of
from vlmconvert.kinds import FLOAT_FORMATS, FOUR_BITS, INTEGER_FORMATS, QUANTIZED, WeightFormat

from ..plan.compression import NO_FALLBACK, SubmodelPlan
from ..skeleton.model import Binding, Skeleton
from ..skeleton.reader import WeightReader, not_finite
from ..source.tensors import Tensor
from .calibration import calibration_options, quantize_activations
from .writer import write_model


@dataclass(frozen=True)
class Compress:
    plans: tuple[SubmodelPlan, ...]
    traced: Path
    output: Path
    activations: tuple[Path, ...] = ()
    """One file for each calibration sample."""


def compress(request: Compress, emit: Emit[Step]) -> None:
    upstream.without_packages("torch")
    import openvino

    from .onnx_import import read_onnx

    scratch = Path(tempfile.mkdtemp(dir=request.output.parent))
    for plan in request.plans:
        traced = request.traced / plan.submodel.xml
        if not plan.submodel.required and not traced.exists():
            continue
        emit(Step(plan.stage))
        if plan.onnx:
            traced = scratch / f"onnx_{plan.submodel.xml}"
            openvino.save_model(read_onnx(plan.onnx, plan.submodel), traced, compress_to_fp16=False)
        _check_finite(traced, plan)
        if plan.compression.weights in QUANTIZED:
            model = quantize(openvino.Core().read_model(traced), plan, request.activations)
            openvino.save_model(model, request.output / plan.submodel.xml, compress_to_fp16=False)
            del model
        elif plan.compression.weights == WeightFormat.STORED:
            for suffix in (".xml", ".bin"):
                link(traced.with_suffix(suffix), (request.output / plan.submodel.xml).with_suffix(suffix))
        else:
            _write_floats(traced, plan, scratch, request.output / plan.submodel.xml)


def quantize(model: Any, plan: SubmodelPlan, activations: tuple[Path, ...] = ()) -> Any:
    import nncf

    compression = plan.compression
    mode = compression.weights.value
    if compression.weights in INTEGER_FORMATS:
        mode += "_sym" if compression.symmetric else "_asym"
    options: dict[str, Any] = {"ignored_scope": nncf.IgnoredScope(names=_ignored_nodes(model, plan))}
    if compression.int8_activations:
        return quantize_activations(model, plan.submodel.name, activations, options["ignored_scope"])
    if compression.weights in FOUR_BITS:
        # Unless told, NNCF keeps every lookup table in int8, even one that is the whole submodel.
        options |= {
            "group_size": compression.group_size,
            "ratio": compression.ratio,
            "all_layers": compression.all_layers or plan.submodel.is_table,
            "backup_mode": compression.backup_precision and nncf.BackupMode(compression.backup_precision),
        }
    if compression.is_calibrated:
        options |= calibration_options(compression, plan.submodel.name, activations)
    if compression.group_size_fallback != NO_FALLBACK:
        advanced = options.setdefault("advanced_parameters", nncf.AdvancedCompressionParameters())
        advanced.group_size_fallback_mode = nncf.GroupSizeFallbackMode(compression.group_size_fallback)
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
    nodes = set()
    found = set()
    for constant in (node for node in model.get_ops() if plan.ignored and node.get_type_name() == "Constant"):
        tensor = tensor_behind(constant.get_friendly_name(), math.prod(constant.shape), plan.tensors)
        if tensor and tensor.name in plan.ignored:
            nodes |= {reader.get_friendly_name() for reader in _readers(constant)}
            found.add(tensor.name)
    if plan.ignored and not found:
        names = listed(sorted(plan.ignored), most=3)
        message = f"ignored_layers finds {names}, which the {plan.submodel.name} graph does not use."
        raise VlmconvertError(message, "Remove that entry.")
    if pattern := plan.submodel.weightless_nodes:
        nodes |= {node.get_friendly_name() for node in model.get_ops() if re.search(pattern, node.get_friendly_name())}
    return sorted(nodes)


def _check_finite(xml: Path, plan: SubmodelPlan) -> None:
    """NNCF would quantize a NaN without a word."""
    with xml.with_suffix(".bin").open("rb") as file:
        for constant in (weight.values for weight in weights_of(parse_graph(xml.read_text("utf-8")))):
            if any(count_not_finite(data, constant.type) for _, data in pieces(file, constant, whole=True)):
                raise not_finite(_tensor_name(constant.name, math.prod(constant.shape), plan))


def _tensor_name(constant: str, count: int, plan: SubmodelPlan) -> str:
    tensor = tensor_behind(constant, count, plan.tensors)
    return tensor.name if tensor else parameter_name(constant)


def _write_floats(traced: Path, plan: SubmodelPlan, scratch: Path, output: Path) -> None:
    """The traced .bin serves as the checkpoint, and the streaming writer converts from it."""
    retyped = scratch / f"retyped_{traced.name}"
    changed = set(retype(traced, retyped, FLOAT_FORMATS[plan.compression.weights]))
    slots = {slot.id: slot for slot in Skeleton(traced, {}).slots() if slot.id in changed and slot.id}
    file = traced.with_suffix(".bin").name
    tensors = {
        id: Tensor(_tensor_name(slot.name, math.prod(slot.shape), plan), slot.shape, slot.type, file, slot.offset)
        for id, slot in slots.items()
    }
    link(traced.with_suffix(".bin"), retyped.with_suffix(".bin"))
    write_model(
        Skeleton(retyped, {id: Binding(id) for id in slots}),
        WeightReader(traced.parent, tensors),
        output,
        lambda _: None,
    )
