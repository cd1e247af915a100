"""What a report proves and what it does not, in two sentences."""

from vlmconvert.core.wording import counted, listed
from vlmconvert.evaluation.paths import PathResult, path_title
from vlmconvert.kinds import Device, Npu, Runtime

from .model import Report

RUNTIME_TITLES: dict[str, str] = {
    Runtime.GENAI: "OpenVINO GenAI",
    Runtime.OVMS: "OpenVINO Model Server",
    Runtime.OPTIMUM: "optimum-intel",
}


def verdict(report: Report) -> str:
    """For a report without errors."""
    warnings = sum(finding.severity == "warning" for finding in report.findings)
    heed = f", with {counted(warnings, 'warning')} above" if warnings else ""
    unproven = _unproven(report)
    rest = f" It has not been {listed(unproven, 'or')}." if unproven else ""
    return f"It {listed(_proven(report))}{heed}.{rest}"


def _proven(report: Report) -> list[str]:
    proven = ["passes the checks of its files"]
    if report.runs:
        run = report.runs[0]
        proven = [f"answers in {RUNTIME_TITLES.get(run.runtime, run.runtime)} on the {run.hardware.upper()}"]
    if right := [path_title(each.runtime, each.path) for each in _right_paths(report)]:
        proven.append(f"gives the tokens that the source's code would in {' and in '.join(right)}")
    if report.proof:
        proven.append(str(report.proof))
    failed = {entry.npu for entry in report.compiles if not entry.ok}
    if compiled := [npu.label for npu in Npu if npu in {entry.npu for entry in report.compiles} - failed]:
        proven.append(f"compiles for {listed(compiled)}")
    if quality := report.quality:
        reference = "its source" if quality.is_against_source else quality.reference.partition(",")[0]
        proven.append(f"agrees with {reference} on {quality.top1:.0%} of {counted(quality.tokens, 'token')}")
        if quality.task:
            proven.append(f"scores {quality.task.score:.2f} on {counted(quality.task.samples, 'sample')} of your task")
    return proven


def _right_paths(report: Report) -> list[PathResult]:
    return [path for path in report.paths if path.equal_answers == len(path.prompts)]


def _unproven(report: Report) -> list[str]:
    unproven = []
    if not report.runs:
        unproven.append("loaded")
    elif report.device not in {run.hardware for run in report.runs}:
        unproven.append(f"run on a real {report.device.upper()}")
    if report.runs and not report.paths:
        unproven.append("checked against the way in which the source feeds it")
    if report.device == Device.NPU and not report.compiles:
        unproven.append("compiled for an NPU")
    if report.runtime == Runtime.OVMS:
        unproven.append("served by OVMS")
    if report.quality is None:
        unproven.append("compared with its source as it ships" if report.proof else "compared with its source")
    elif not report.quality.is_against_source:
        unproven.append("compared with the original model's own code")
    if report.quality is None or report.quality.task is None:
        unproven.append("scored on your task")
    return unproven
