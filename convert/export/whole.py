"""The optimum engine: load the whole checkpoint, trace it, then compress one submodel at a time."""

from pathlib import Path

from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.wording import listed

from ..compress.nncf_job import Compress, compress
from ..jobs import JobRunner
from ..output.small_files import collect_small_files
from ..plan.model import Plan
from ..plan.unplanned import unplanned_in
from .full_job import Trace, trace


def trace_request(plan: Plan, source: Path, output: Path) -> Trace:
    return Trace(source, output, plan.source.dtype, plan.trust_remote_code and plan.source.family.remote_code)


def export(plan: Plan, source: Path, folder: Path, runner: JobRunner) -> None:
    traced = source if plan.source.is_openvino else runner.folder / "traced"
    if not plan.source.is_openvino:
        request = trace_request(plan, source, traced)
        runner.run(trace, request, "Starting optimum-intel", plan.toolchain)
    written = {path.name for path in traced.glob("openvino_*_model.xml")}
    if absent := [
        part.submodel.name for part in plan.submodels if part.submodel.required and part.submodel.xml not in written
    ]:
        raise VlmconvertError(f"The export left out {listed(absent)}.", f"The full log is {runner.log}")
    extras = unplanned_in(traced, plan.submodels)
    runner.run(compress, Compress((*plan.submodels, *extras), traced, folder), "Starting NNCF")
    collect_small_files(source, traced, folder)
