"""The optimum engine: load the whole checkpoint and trace it. An OpenVINO directory is traced already."""

from collections.abc import Callable
from pathlib import Path

from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.wording import listed

from ..jobs import JobRunner
from ..output.small_files import collect_small_files
from ..plan.compression import SubmodelPlan
from ..plan.model import Plan
from ..plan.unplanned import unplanned_in
from ..skeleton.traced import Traced, split
from .full_job import Trace, trace
from .generic_job import GenericTrace, trace_generic
from .onnx_job import ImportOnnx, import_onnx


def trace_request(plan: Plan, source: Path, output: Path) -> Trace:
    return Trace(source, output, plan.source.dtype, plan.trust_remote_code and plan.source.family.remote_code)


def generic_request(plan: Plan, source: Path, output: Path) -> GenericTrace:
    return GenericTrace(source, output, plan.source.family, plan.source.dtype)


def export_whole(plan: Plan, source: Path, folder: Path, runner: JobRunner, send: Callable[[Traced], None]) -> None:
    traced = source if plan.source.is_openvino else runner.new_folder("traced")
    if plan.source.carried:
        runner.run(trace_generic, generic_request(plan, source, traced), "Loading the model", plan.toolchain)
    elif not plan.source.is_openvino:
        runner.run(trace, trace_request(plan, source, traced), "Starting optimum-intel", plan.toolchain)
    written = [part for part in plan.submodels if (traced / part.submodel.xml).exists()]
    if absent := [part.submodel.name for part in plan.submodels if part.submodel.required and part not in written]:
        raise VlmconvertError(f"The export left out {listed(absent)}.", f"The full log is {runner.log}")
    for part in (*written, *unplanned_in(traced, plan.submodels)):
        send(graph_of(part, traced, runner))
    collect_small_files(source, traced, folder)


def graph_of(part: SubmodelPlan, traced: Path, runner: JobRunner) -> Traced:
    """From a folder of uncompressed graphs, or from the ONNX file that replaces it."""
    xml = traced / part.submodel.xml
    if part.onnx:
        xml = runner.new_folder("onnx") / part.submodel.xml
        runner.run(import_onnx, ImportOnnx(part.onnx, part.submodel, xml), f"Reading {part.onnx.name}")
    return split(xml, xml.with_suffix(".bin"), runner.new_folder("skeleton"), part.tensors)
