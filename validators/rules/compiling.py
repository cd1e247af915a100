"""Whether Intel's compiler takes the graphs that go to the NPU."""

from collections.abc import Iterator

from vlmconvert.core.wording import listed
from vlmconvert.modeldir.blobs import blob_origin, precompiled_for
from vlmconvert.modeldir.files import BLOB_INDEX, STATIC_FOLDER
from vlmconvert.modeldir.model import Model
from vlmconvert.runtime.compiler.graphs import Attempt
from vlmconvert.runtime.compiler.refusals import describe_refusal

from ..check import Check, NotApplicable, require_npu
from ..evidence import COMPILATION
from ..rule import Fault, rule

_SOUND = ("FILE", "RT001", "PARAM", "SHAPE", "STATIC", "NPU001")


def _outcome_cause_and_fix(attempt: Attempt) -> tuple[str, str, str]:
    if attempt.failure:
        fix = "Close other programs." if attempt.failure.out_of_memory else "Allow more time with `validate --timeout`."
        return "It is not known whether it compiles", f"The compiler {attempt.failure.what}.", fix
    refusal = describe_refusal(attempt.verdict.refusal or "")
    return "It does not compile", refusal.message, refusal.fix


@rule("NPU003", "error", needs=[COMPILATION], concerns=require_npu, after=_SOUND)
def compiler_refuses(model: Model, check: Check) -> Iterator[Fault]:
    """Intel's NPU compiler refuses a graph, or does not finish.

    The language model is compiled as GenAI would on each generation, and so is each static graph. Nothing is executed.
    GenAI uses no static graph, so for it their refusal is a warning.
    """
    attempts = check.read(COMPILATION)
    if lacking := [npu.label for npu in model.target.npus if npu not in {attempt.npu for attempt in attempts}]:
        check.leave_out(f"this machine has no compiler for {listed(lacking)}, as `vlmconvert doctor` shows")
    generations: dict[tuple[str, bool, str, str, str], list[str]] = {}
    for attempt in attempts:
        if attempt.verdict.refusal is not None:
            cause = (attempt.graph.file, attempt.graph.is_needed, *_outcome_cause_and_fix(attempt))
            generations.setdefault(cause, []).append(attempt.npu.label)
    for (file, is_needed, outcome, why, fix), npus in generations.items():
        unused = "" if is_needed else " GenAI does not use this graph."
        message = f"{outcome} for {listed(npus)}. {why}{unused}"
        yield Fault(file, message, fix, severity=None if is_needed else "warning")


@rule("NPU004", "error", concerns=require_npu, after=("FILE001", "FILE002"))
def blob_is_for_another_model(model: Model, check: Check) -> Iterator[Fault]:
    """A precompiled blob was made from another language graph, or for other lengths than the target's.

    GenAI takes a blob as it is, with its lengths, and reads the weights at the places that the blob names.
    """
    if not precompiled_for(model.directory):
        raise NotApplicable("the directory has no precompiled blob")
    recorded = model.directory.values(BLOB_INDEX, optional=True)
    if changed := [key for key, value in blob_origin(model).items() if recorded.get(key) != value]:
        message = f"The blobs are not recorded as made from this model: they differ in {listed(changed)}."
        yield Fault(BLOB_INDEX, message, f"Build again, or delete the .blob files in {STATIC_FOLDER}/.")
