"""Format each skeleton and stream the weights through it, as soon as the trace has written it."""

import gc
import importlib
import time
from dataclasses import dataclass
from pathlib import Path

from vlmconvert.core import upstream
from vlmconvert.core.hashes import FileRecord
from vlmconvert.core.progress import Step
from vlmconvert.core.worker_messages import Emit
from vlmconvert.kinds import QUANTIZED

from ..compress import kernels
from ..compress.reader import WeightReader
from ..compress.skeleton import bindings_file, load_skeleton
from ..compress.writer import write_model
from ..plan.model import SubmodelPlan
from .quantize_graph import formatted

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
    """Returns the record of each .bin."""
    weights = request.weights
    upstream.without_packages("onnx", *(() if weights.needs_torch else ("torch",)))
    gc.disable()  # graphs are many objects and little garbage, and weights are freed by their counts
    records = {}
    waiting = list(request.plans)
    done = 0
    reported = 0.0

    def advance(written: int) -> None:
        nonlocal done, reported
        done += written
        if time.monotonic() - reported > 0.2:
            reported = time.monotonic()
            emit(Step(stage, min(done, request.expected_bytes), request.expected_bytes))

    unformatted = [plan for plan in waiting if not bindings_file(request.formatted / plan.submodel.xml).exists()]
    needs_nncf = any(plan.compression.weights in QUANTIZED for plan in unformatted)
    while waiting:
        ended = (request.traced / TRACE_ENDED).exists()
        plan = next((plan for plan in waiting if bindings_file(request.traced / plan.submodel.xml).exists()), None)
        if plan is None:
            if ended:
                break
            if needs_nncf and request.traced.exists():  # the trace has done its own importing, and leaves a core idle
                importlib.import_module("nncf")
                kernels.load()
            time.sleep(0.05)
            continue
        waiting.remove(plan)
        stage = plan.stage
        emit(Step(stage))
        xml = request.formatted / plan.submodel.xml
        if not bindings_file(xml).exists():
            formatted(load_skeleton(request.traced / plan.submodel.xml), plan, weights, xml).save()
        records[plan.submodel.bin] = write_model(
            load_skeleton(xml), weights, request.output / plan.submodel.xml, advance
        )
    return records
