"""Whether Intel's compiler takes the graphs that go to the NPU."""

from collections.abc import Iterator

from vlmconvert.core.wording import listed
from vlmconvert.modeldir.model import Model
from vlmconvert.runtime.compiler.refusals import describe_refusal

from ..check import Check, require_npu
from ..evidence import COMPILATION, Attempt
from ..rule import Fault, rule

_SOUND = ("FILE", "RT001", "PARAM", "SHAPE", "STATIC", "NPU")


def _outcome_cause_and_fix(attempt: Attempt) -> tuple[str, str, str]:
    if attempt.failure:
        fix = "Close other programs." if attempt.failure.out_of_memory else "Allow more time with `validate --timeout`."
        return "There is no verdict", f"The compiler {attempt.failure.what}.", fix
    refusal = describe_refusal(attempt.verdict.refusal or "")
    return "It does not compile", refusal.message, refusal.fix


@rule("NPU003", "error", needs=[COMPILATION], concerns=require_npu, after=_SOUND)
def compiler_refuses(model: Model, check: Check) -> Iterator[Fault]:
    """Intel's NPU compiler refuses a graph, or does not finish.

    The language model is compiled as GenAI would on each generation, and so is each static graph. Nothing is executed.
    GenAI uses no static graph, so for it their refusal is a warning.
    """
    compilation = check.read(COMPILATION)
    if lacking := [npu.label for npu in compilation.without_compiler]:
        check.leave_out(f"this machine has no compiler for {listed(lacking)}, as `vlmconvert doctor` shows")
    generations: dict[tuple[str, bool, str, str, str], list[str]] = {}
    for attempt in compilation.attempts:
        if attempt.verdict.refusal is not None:
            cause = (attempt.graph.file, attempt.graph.is_needed, *_outcome_cause_and_fix(attempt))
            generations.setdefault(cause, []).append(attempt.npu.label)
    for (file, is_needed, outcome, why, fix), npus in generations.items():
        unused = "" if is_needed else " GenAI does not use this graph."
        message = f"{outcome} for {listed(npus)}. {why}{unused}"
        yield Fault(file, message, fix, severity=None if is_needed else "warning")
