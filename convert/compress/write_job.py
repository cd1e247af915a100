"""Format each skeleton and stream the weights through it, as soon as the trace has written it."""

import gc
import importlib
import time
from collections.abc import Collection, Iterator
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path

from vlmconvert.core import upstream, upstream_nncf
from vlmconvert.core.hashes import FileRecord
from vlmconvert.core.progress import Step
from vlmconvert.core.worker_messages import Emit
from vlmconvert.kinds import QUANTIZED

from ..plan.compression import SubmodelPlan
from ..skeleton.model import bindings_file, load_skeleton
from ..skeleton.reader import WeightReader
from . import kernels
from .formatting import formatted
from .meter import Meter
from .writer import write_model

TRACE_ENDED = "ended"


@dataclass(frozen=True)
class Assemble:
    plans: tuple[SubmodelPlan, ...]
    traced: Path
    formatted: Path
    """A skeleton that is here already, from the cache, is used as it is."""
    weights: WeightReader
    output: Path
    expected_bytes: int


def assemble(request: Assemble, emit: Emit[Step]) -> dict[str, FileRecord]:
    """Returns the record of the first plan's .bin. The others are hashed later, when a core is idle."""
    weights = request.weights
    upstream.without_packages("onnx", *(() if weights.needs_torch else ("torch",)))
    if weights.needs_torch:
        importlib.import_module("torch")  # NNCF imports it too, and two threads must not start that at once
    gc.disable()  # graphs are many objects and little garbage, and weights are freed by their counts
    meter = Meter(emit, request.expected_bytes)
    # Not a `with` block: after an error, the worker must not wait for the other submodels.
    writers = ThreadPoolExecutor(weights.submodels_at_once)
    writing: dict[str, Future[FileRecord | None]] = {}
    for plan in _as_traced(request, writing.values()):
        xml = request.formatted / plan.submodel.xml
        if not bindings_file(xml).exists():
            with meter.stage(plan.stage):
                formatted(load_skeleton(request.traced / plan.submodel.xml), plan, weights, xml).save()
        if plan.compression.weights in QUANTIZED:
            kernels.load()  # here, since Numba and NNCF import the same packages, which is not safe in two threads
        writing[plan.submodel.bin] = writers.submit(_write, request, plan, meter)
    _raise_first_error(writing.values(), timeout=None)
    return {file: record for file, written in writing.items() if (record := written.result())}


def _as_traced(request: Assemble, writing: Collection[Future[FileRecord | None]]) -> Iterator[SubmodelPlan]:
    waiting = list(request.plans)
    unformatted = [plan for plan in waiting if not bindings_file(request.formatted / plan.submodel.xml).exists()]
    needs_nncf = any(plan.compression.weights in QUANTIZED for plan in unformatted)
    while waiting:
        _raise_first_error(writing, timeout=0)
        ended = (request.traced / TRACE_ENDED).exists()
        plan = next((plan for plan in waiting if bindings_file(request.traced / plan.submodel.xml).exists()), None)
        if plan:
            waiting.remove(plan)
            yield plan
        elif ended:
            return
        else:
            if needs_nncf and request.traced.exists():  # the trace has done its own importing, and leaves a core idle
                upstream_nncf.load()
                kernels.load()
            time.sleep(0.05)


def _raise_first_error(writing: Collection[Future[FileRecord | None]], timeout: float | None) -> None:
    for written in wait(writing, timeout, FIRST_EXCEPTION).done:
        written.result()


def _write(request: Assemble, plan: SubmodelPlan, meter: Meter) -> FileRecord | None:
    with meter.stage(plan.stage):
        skeleton = load_skeleton(request.formatted / plan.submodel.xml)
        xml = request.output / plan.submodel.xml
        return write_model(skeleton, request.weights, xml, meter.advance, hashed=plan is request.plans[0])
