"""Call NNCF with a submodel's settings."""

import math
import re
from pathlib import Path
from typing import Any

from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.wording import listed
from vlmconvert.families.generic.carried import KEEPS_F16_CACHE
from vlmconvert.kinds import FOUR_BITS, INTEGER_FORMATS

from ..plan.compression import NO_FALLBACK, SubmodelPlan
from ..source.tensor_names import tensor_behind
from .calibration import calibration_options, quantize_activations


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
    if model.has_rt_info(["runtime_options", "KV_CACHE_PRECISION"]) and not model.has_rt_info(KEEPS_F16_CACHE):
        kept = {
            key: value
            for key, value in model.get_rt_info("runtime_options").value.items()
            if key != "KV_CACHE_PRECISION"
        }
        model.set_rt_info(kept, "runtime_options")
    return model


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
