"""Stream a skeleton's constants into a .bin: on all cores, in bounded blocks, hashing on the way.

Memory stays within a few blocks per core, plus the scales of one tensor.
"""

import collections
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.hashes import FileRecord
from vlmconvert.ir.floats import Array, narrowed, widened
from vlmconvert.ir.scan import count_not_finite
from vlmconvert.kinds import CB4, F16, U4, NumberType

from ..skeleton.model import Binding, Skeleton, Slot
from ..skeleton.reader import Quantized, WeightReader, not_finite
from . import kernels
from .bin_file import writing_bin

_BLOCK = 1 << 21
"""Values in one call of a kernel: few enough to stay in the processor's last cache."""


def converted(values: Array, stored_as: NumberType, element_type: NumberType, name: str) -> Array:
    """Flat floats in another type. An error calls them `name`."""
    result = values if stored_as == element_type else narrowed(widened(values, stored_as), element_type)
    if count_not_finite(result.data.cast("B"), element_type):
        if count_not_finite(values.data.cast("B"), stored_as):
            raise not_finite(name)
        message = f"{name} holds {np.abs(widened(values, stored_as)).max():g}, which is too large for fp16."
        raise VlmconvertError(message, "Use fp32 for this submodel.")
    return result


def _converted(weights: WeightReader, binding: Binding, element_type: NumberType, start: int, count: int) -> Quantized:
    values, stored_as = weights.run(binding, start, count)
    result = converted(values, stored_as, element_type, weights.name_of(binding))
    return Quantized(result.copy(), np.empty(0, np.float16))


def _quantized(weights: WeightReader, binding: Binding, slot: Slot, scale: Slot, start: int, count: int) -> Quantized:
    name = weights.name_of(binding)
    group = _group_size(slot, scale)
    if kept := weights.rounded(binding, slot.type, group, start, count):
        zero_point = None if kept.zero_point is None else kept.zero_point.reshape(-1)
        return Quantized(kept.values, kernels.stored_scale(kept.scale.reshape(-1), scale.type), zero_point)
    element_type = CB4 if binding.in_codebook else slot.type
    values, stored_as = weights.run(binding, start, count)
    if group:
        block = kernels.quantize(values.reshape(-1, group), stored_as, element_type)
    else:
        axes = tuple(axis for axis, size in enumerate(scale.shape) if size == 1)
        block = kernels.quantize_with_nncf(widened(values, stored_as).reshape(slot.shape), axes, element_type)
    largest = np.abs(block.scale).max()
    is_ours = group is not None and element_type in kernels.INTEGER_MODES
    if not (is_ours and np.isfinite(largest)) and count_not_finite(values.data.cast("B"), stored_as):
        raise not_finite(name)
    if not np.isfinite(narrowed(np.array(largest), F16)):
        message = f"{name} needs a scale of {largest:g}, which is too large for fp16."
        raise VlmconvertError(message, "Use fp32 for this submodel, or list the layer in ignored_layers.")
    zero_point = None if block.zero_point is None else block.zero_point.reshape(-1)
    return Quantized(block.values, kernels.stored_scale(block.scale.reshape(-1), scale.type), zero_point)


def _group_size(slot: Slot, scale: Slot) -> int | None:
    """How many neighbouring values share a scale. None where those that share one are not neighbours."""
    kept = next((axis for axis in range(len(slot.shape), 0, -1) if scale.shape[axis - 1] != 1), 0)
    return math.prod(slot.shape[kept:]) if slot.shape[:kept] == scale.shape[:kept] else None


def _whole_groups(about: int, group: int) -> int:
    """An even number of them, so that four-bit values end on a byte."""
    return max(1, about // (2 * group)) * 2 * group


WriteTask = Callable[[], Quantized]


def _tasks(slot: Slot, binding: Binding, scale: Slot | None, weights: WeightReader) -> list[WriteTask]:
    count = math.prod(slot.shape)
    group = _group_size(slot, scale) if scale else 1
    step = count if group is None or binding.transform == "transposed" else _whole_groups(_BLOCK, group)
    work = (
        partial(_quantized, weights, binding, slot, scale)
        if scale
        else partial(_converted, weights, binding, slot.type)
    )
    return [partial(work, start, min(step, count - start)) for start in range(0, count, step)]


def _in_order(tasks: Iterable[WriteTask]) -> Iterator[Quantized]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with ThreadPoolExecutor(cores) as pool:
        ahead: collections.deque[Future[Quantized]] = collections.deque()
        for task in tasks:
            ahead.append(pool.submit(task))
            if len(ahead) > 2 * cores:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()


def write_replacing(original: Path, replaced: Mapping[int, Callable[[], Array]], xml: Path) -> None:
    """Copy a graph with new bytes for some constants, which are named by their place among its slots."""
    skeleton = Skeleton(original, {})
    with writing_bin(xml.with_suffix(".bin")) as output, skeleton.literals.open("rb") as literals:
        offsets = [
            output.add([replaced[place]().reshape(-1)] if place in replaced else _literal(slot, literals), slot.size)
            for place, slot in enumerate(skeleton.slots())
        ]
    xml.write_bytes(skeleton.text_with(offsets).encode())


def _literal(slot: Slot, literals: BinaryIO) -> Iterator[bytes]:
    literals.seek(slot.offset)
    yield from (literals.read(min(_BLOCK, slot.size - at)) for at in range(0, slot.size, _BLOCK))


def write_model(
    skeleton: Skeleton, weights: WeightReader, xml: Path, advance: Callable[[int], None], *, hashed: bool = False
) -> FileRecord | None:
    """Write the graph and its .bin, and return the record of a .bin that is `hashed`.

    `advance` is told of each piece's bytes.
    """
    slots = skeleton.slots()
    bindings = skeleton.bindings
    scales = {
        bindings[slot.id].weight: slot for slot in slots if slot.id in bindings and bindings[slot.id].part == "scale"
    }
    tasks = {
        slot.id: _tasks(slot, binding, scales.get(slot.id), weights)
        for slot in slots
        if (binding := bindings.get(slot.id)) and binding.part in (None, "values")
    }
    results = _in_order(task for its_tasks in tasks.values() for task in its_tasks)
    beside: dict[tuple[str, str], list[Array]] = collections.defaultdict(list)

    def pieces(slot: Slot, literals: BinaryIO) -> Iterator[bytes | Array]:
        binding = bindings.get(slot.id)
        if binding is None:
            yield from _literal(slot, literals)
        elif slot.id in tasks:
            for result in (next(results) for _ in tasks[slot.id]):
                beside[slot.id, "scale"].append(result.scale)
                if result.zero_point is not None:
                    beside[slot.id, "zero_point"].append(result.zero_point)
                advance(result.values.nbytes)
                yield result.values
        else:  # a scale or a zero point, which always follows its values
            whole = np.concatenate(beside.pop((binding.weight, str(binding.part))))
            yield kernels.packed(whole) if slot.type == U4 else whole

    with writing_bin(xml.with_suffix(".bin"), hashed=hashed) as output, skeleton.literals.open("rb") as literals:
        offsets = [output.add(pieces(slot, literals), slot.size) for slot in slots]
    xml.write_bytes(skeleton.text_with(offsets).encode())
    return output.record
