"""Estimate the output, the disk and the memory that a build takes."""

import math
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import psutil

from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.hub_names import hub_cache
from vlmconvert.core.paths import nearest_existing
from vlmconvert.core.wording import byte_size
from vlmconvert.kinds import CHANNEL_WISE, F32, FLOAT_FORMATS, FLOATS, FOUR_BITS, Checks, Engine

from ..source.model import Source
from ..source.tensors import Tensor
from ..source.weight_files import MERGED_SHARD_BYTES
from . import layers
from .compression import SubmodelPlan
from .fit_samples import FitSamples
from .layerwise_cost import layerwise_cost
from .model import Needs, Plan
from .proof import needs_proof, proved_weights
from .streaming import merges_while_streaming, needs_checkpoint, traced_with_values

# Fitted to the measurements in docs/performance.md.
_LIBRARIES = 900e6
_TORCH = 300e6
_EXPORT_MEMORY_PER_BYTE = 0.9
_STREAM_MEMORY = 1350e6
_STREAM_MEMORY_PER_TENSOR = 500e3
_MEMORY_PER_TRACED_VALUE = 10
_MEMORY_FOR_EXPERTS = 250e6
_SKELETON_BYTES_PER_TENSOR = 10_000
_REFERENCE_MEMORY_PER_WEIGHT = 6
_CALIBRATION_MEMORY_PER_WEIGHT = 12
_GRAPH_BYTES_PER_TENSOR = 6000
_SMALLEST_ADJUSTED_GROUP = 32
_MEMORY_SHARE = 0.8
_DISK_MARGIN = 1.05


def _stored_bytes(tensor: Tensor, plan: SubmodelPlan) -> float:
    compression = plan.compression
    if compression.weights in FLOAT_FORMATS or not layers.is_matrix(tensor):
        return tensor.count * FLOAT_FORMATS.get(compression.weights, F32).size
    as_stored = tensor.count * (tensor.dtype if tensor.dtype in FLOATS else F32).size
    is_four_bit = compression.weights in FOUR_BITS
    is_four_bit &= layers.takes_four_bits(tensor, plan.submodel, all_layers=compression.all_layers)
    misfits = is_four_bit and tensor.shape[-1] % compression.group_size != 0
    if tensor.name in plan.ignored or (misfits and compression.group_size_fallback == "ignore"):
        return as_stored
    as_backup = as_stored if compression.backup_precision == "none" else tensor.count + 3 * tensor.shape[0]
    group_size = math.gcd(tensor.shape[-1], 1 << 16) if misfits else compression.group_size
    if not is_four_bit or (misfits and group_size < _SMALLEST_ADJUSTED_GROUP):
        return as_backup
    groups = tensor.shape[0] if group_size == CHANNEL_WISE else tensor.count / group_size
    as_four_bits = tensor.count / 2 + groups * (2 if compression.symmetric else 2.5)
    return compression.ratio * as_four_bits + (1 - compression.ratio) * as_backup


def _merge_memory(source: Source) -> float:
    """A few copies in fp32 of the largest tensor that is computed."""
    changes = source.adapter.changes if source.adapter else ()
    return 12 * max((change.result.count for change in changes), default=0)


def _traced_values(source: Source) -> int:
    real = traced_with_values(source.tensors, source.family)
    return sum(tensor.count for tensor in source.tensors if tensor.name in real)


def _stream_memory(source: Source, *, merges_first: bool) -> float:
    # The graph holds a layer's experts fused, however many tensors the checkpoint has for them.
    others = sum(not layers.is_expert(tensor.name) for tensor in source.tensors)
    streaming = _STREAM_MEMORY + _STREAM_MEMORY_PER_TENSOR * others + _MEMORY_PER_TRACED_VALUE * _traced_values(source)
    if others < len(source.tensors):
        streaming += _MEMORY_FOR_EXPERTS
    if merges_first:
        shard = max(MERGED_SHARD_BYTES, max(tensor.count for tensor in source.tensors) * source.dtype.size)
        return max(streaming, _LIBRARIES + shard + _merge_memory(source))
    return streaming + (_TORCH + _merge_memory(source) if source.adapter else 0)


def reference_memory(source: Source) -> float:
    """To run the source in fp32."""
    return _LIBRARIES + _REFERENCE_MEMORY_PER_WEIGHT * sum(tensor.count for tensor in source.tensors)


def proof_memory(source: Source) -> int:
    return int(_LIBRARIES + _REFERENCE_MEMORY_PER_WEIGHT * proved_weights(source)) if needs_proof(source) else 0


def reference_fits(source: Source) -> bool:
    return reference_memory(source) < _MEMORY_SHARE * psutil.virtual_memory().total


def streams_reference(source: Source) -> bool:
    """Whether transformers runs the source a layer at a time, which is slower."""
    family = source.family
    is_mapped = source.is_rewritten or source.stored.files[0].endswith(".safetensors")
    can_stream = is_mapped and family.decoder is not None and not family.remote_code and not source.is_openvino
    return can_stream and not reference_fits(source)


def estimate_needs(source: Source, submodels: tuple[SubmodelPlan, ...], checks: Checks, engine: Engine) -> Needs:
    output = {
        plan.submodel.name: int(sum(_stored_bytes(tensor, plan) + _GRAPH_BYTES_PER_TENSOR for tensor in plan.tensors))
        for plan in submodels
    }
    # The tokenizer is kept, and written twice more as IR.
    output["tokenizer and configs"] = int(1.6 * sum(repo.sizes[file] for file, repo in source.small_files.items()))
    uncompressed = [plan.weight_count * source.dtype.size for plan in submodels]
    traced = 0 if source.is_openvino else sum(uncompressed)
    memory = _LIBRARIES + _EXPORT_MEMORY_PER_BYTE * max(traced, *uncompressed) + max(output.values())
    merges_first = bool(source.adapter) and not merges_while_streaming(source, submodels, checks, engine)
    unpacks = source.stored.packing is not None and needs_checkpoint(source, checks)
    if engine == Engine.STREAM:
        memory = _stream_memory(source, merges_first=merges_first)
        if sys.platform == "win32":  # it commits the stand-in weights, though they stay untouched
            memory += traced
    # Comparing and calibrating keep an uncompressed export, and each setting that is tried.
    beside = 0.0
    if checks == Checks.QUALITY or any(plan.may_calibrate for plan in submodels):
        trials = (replace(plan, compression=compression) for plan in submodels for compression in plan.ladder)
        beside = sum(uncompressed) + sum(_stored_bytes(tensor, plan) for plan in trials for tensor in plan.tensors)
    if needs_proof(source):
        beside += proved_weights(source) * source.dtype.size
    for plan in submodels:
        if plan.may_calibrate or plan.ladder:
            memory = max(memory, reference_memory(source))
        if plan.may_calibrate:
            memory = max(memory, _LIBRARIES + _CALIBRATION_MEMORY_PER_WEIGHT * plan.weight_count)
    return Needs(
        download=sum(repository.missing_bytes(files) for repository, files in source.needed),
        output=output,
        temporary_disk=traced * (merges_first + unpacks + (engine == Engine.OPTIMUM))
        + _SKELETON_BYTES_PER_TENSOR * len(source.tensors)
        + F32.size * _traced_values(source)
        + output["tokenizer and configs"]
        + int(beside),
        memory=int(memory),
    )


def memory_notes(needs: Needs) -> list[str]:
    total = psutil.virtual_memory().total
    notes = []
    if needs.memory > total:
        notes.append(
            f"The export needs about {byte_size(needs.memory)} of memory, and this machine has {byte_size(total)}."
        )
    if needs.check_memory > total:
        notes.append(
            f"Generating needs about {byte_size(needs.check_memory)}, and this machine has {byte_size(total)}. "
            "`--checks static` builds without generating."
        )
    return notes


def refuse_without_memory(needs: Needs, reason: str) -> None:
    """Before the optimum engine starts in place of the stream engine, whose memory the plan has named."""
    free = psutil.virtual_memory().available + psutil.swap_memory().free
    if needs.memory > free:
        raise VlmconvertError(
            f"The weights cannot be streamed, because {reason}. The optimum engine needs about "
            f"{byte_size(needs.memory)} of memory, and {byte_size(free)} is free.",
            "Close other programs or use a larger machine. To try it anyway, pass `--engine optimum`.",
        )


def refuse_without_disk(plan: Plan, destination: Path, leftovers: int = 0) -> None:
    """`leftovers` are the bytes beside the destination that the build frees before it starts."""
    beside = nearest_existing(destination.parent)
    cache = nearest_existing(hub_cache().absolute())
    building = sum(plan.needs.output.values()) + plan.needs.temporary_disk
    if beside.stat().st_dev == cache.stat().st_dev:
        demands = [(beside, building + plan.needs.download, "Free some space, or choose another disk with -o.")]
    else:
        demands = [(beside, building, "Free some space, or choose another disk with -o.")]
        demands += [(cache, plan.needs.download, "Free some space, or point HF_HOME at another disk.")]
    for folder, needed, fix in demands:
        free = shutil.disk_usage(folder).free + (leftovers if folder == beside else 0)
        if free < needed * _DISK_MARGIN:
            wanted = byte_size(needed * _DISK_MARGIN)
            message = f"The build needs {wanted} on the disk of {folder}, which has {byte_size(free)} free."
            raise VlmconvertError(message, fix)


def with_layerwise(needs: Needs, source: Source, language: SubmodelPlan, samples: FitSamples | None) -> Needs:
    """Add the rotated checkpoint and the fit."""
    if language.may_rotate:
        rotated = sum(tensor.count * tensor.dtype.size for tensor in source.tensors)
        needs = replace(needs, temporary_disk=needs.temporary_disk + rotated)
    if samples is None:
        return needs
    cost = layerwise_cost(source, samples)
    return replace(
        needs, temporary_disk=needs.temporary_disk + cost.disk, memory=max(needs.memory, cost.memory), layerwise=cost
    )
