"""Format each skeleton that the parent sends, and stream the weights through it."""

import gc
import importlib
from collections.abc import Collection
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path

from vlmconvert.core import upstream, upstream_nncf
from vlmconvert.core.hashes import FileRecord
from vlmconvert.core.progress import Step
from vlmconvert.core.worker_messages import Emit
from vlmconvert.kinds import QUANTIZED

from ..plan.compression import SubmodelPlan
from ..skeleton.model import load_skeleton
from ..skeleton.traced import Traced
from . import kernels
from .formatting import formatted
from .meter import Meter
from .writer import write_model


@dataclass(frozen=True)
class Write:
    output: Path
    expected_bytes: int
    merges: bool
    """Whether an adapter is merged as the weights are read."""
    loads_nncf_first: bool


@dataclass(frozen=True)
class Writing:
    """The message for one submodel."""

    plan: SubmodelPlan
    traced: Traced
    formatted: Path
    is_formatted: bool
    """Whether that skeleton is there already, from the cache."""
    is_hashed: bool


def write_submodels(request: Write, emit: Emit[Step]) -> dict[str, FileRecord]:
    """Return the records of the files that were hashed as they were written."""
    upstream.without_packages("onnx", *(() if request.merges else ("torch",)))
    if request.merges:
        importlib.import_module("torch")  # NNCF imports it too, and two threads must not start that at once
    gc.disable()  # graphs are many objects and little garbage, and weights are freed by their counts
    if request.loads_nncf_first:
        upstream_nncf.load()
        kernels.load()
    meter = Meter(emit, request.expected_bytes)
    # Each .bin is written in order, which two files do on two cores. Each would hold its own merged tensors, though.
    # Not a `with` block: after an error, the worker must not wait for the other submodels.
    writers = ThreadPoolExecutor(1 if request.merges else 2)
    started: dict[str, Future[FileRecord | None]] = {}
    while writing := emit.next_input():
        plan = writing.plan
        _raise_first_error(started.values(), timeout=None if plan.submodel.bin in started else 0)
        if not writing.is_formatted:
            with meter.stage(plan.stage):
                formatted(load_skeleton(writing.traced.xml), plan, writing.traced.weights, writing.formatted).save()
        if plan.compression.weights in QUANTIZED:
            kernels.load()  # here, since Numba and NNCF import the same packages, which is not safe in two threads
        started[plan.submodel.bin] = writers.submit(_write, writing, request.output, meter)
    _raise_first_error(started.values(), timeout=None)
    return {file: record for file, written in started.items() if (record := written.result())}


def _raise_first_error(started: Collection[Future[FileRecord | None]], timeout: float | None) -> None:
    for written in wait(started, timeout, FIRST_EXCEPTION).done:
        written.result()


def _write(writing: Writing, folder: Path, meter: Meter) -> FileRecord | None:
    with meter.stage(writing.plan.stage):
        skeleton = load_skeleton(writing.formatted)
        xml = folder / writing.plan.submodel.xml
        return write_model(skeleton, writing.traced.weights, xml, meter.advance, hashed=writing.is_hashed)
