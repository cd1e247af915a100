"""Whether the runtime does with these weights what the source's code would."""

from collections.abc import Iterator

from vlmconvert.core.wording import listed
from vlmconvert.evaluation.paths import compare_answers, difference, path_title
from vlmconvert.kinds import Severity
from vlmconvert.modeldir.directory import Blocked
from vlmconvert.modeldir.model import Model
from vlmconvert.runtime.known_errors import gist
from vlmconvert.runtime.scenarios import NOT_SCALED

from ..check import Check, NotApplicable
from ..evidence import PATHS, GenerationRun
from ..rule import Fault, rule
from ..unfinished import unfinished
from .generation import NO_KNOWN_CAUSE

_ANSWERS = (*NO_KNOWN_CAUSE, "RUN001", "RUN002", "RUN003", "RUN004")


def _expected(check: Check) -> GenerationRun:
    expected = check.read(PATHS).expected
    if isinstance(expected, Blocked):
        raise expected
    return expected


def _fix(model: Model, check: Check) -> str:
    if model.passes_off:
        return f"Switch {listed(model.passes_off)} on again under `passes`."
    if check.has_finding("PATH002", "TOK009", "PROMPT010", "SHAPE007"):
        return "Correct the findings above, which name likely causes."
    return (
        "Try another target.runtime or target.device. A release of the runtime may have changed how it feeds a model."
    )


@rule("PATH001", "error", needs=[PATHS], after=_ANSWERS)
def answers_otherwise_than_the_source_would(model: Model, check: Check) -> Iterator[Fault]:
    """The runtime fails, or gives other tokens than the same graphs give when they are fed as the source feeds them.

    Both sides run on the CPU in f32, so compression and arithmetic play no part. They answer with no image, an oblong
    image, a second turn and two images. The rule knows no fault by name. A path that the target does not take by
    default gives a warning, unless a pass has been switched off.
    """
    paths = check.read(PATHS)
    for run in paths.runs:
        title = path_title(model.target.runtime, run.load.path)
        severity: Severity | None = None if run is paths.runs[0] or model.passes_off else "warning"
        check.leave_out(*(f"not compared with {name}: {reason}" for name, reason in run.left_out.items()))
        if run.failure and run.failure.lost:
            yield unfinished(f"generating in {title}", run.failure)
        elif run.failure:
            doing = f"With {run.failed_in}" if run.failed_in else "While loading"
            yield Fault("", f"{doing}, {title} {gist(str(run.failure))}.", _fix(model, check), severity=severity)
        elif not isinstance(paths.expected, Blocked):
            prompts = compare_answers(run.answers, paths.expected.answers, paths.tie)
            if wrong := [difference(each) for each in prompts if not each.is_equal and each.name != NOT_SCALED]:
                message = f"{title} answers otherwise than the source's code would: {'; '.join(wrong)}."
                yield Fault("", message, _fix(model, check), severity=severity)
    expected = _expected(check)
    check.leave_out(*(f"not compared with {name}: {reason}" for name, reason in expected.left_out.items()))
    if expected.failure and expected.failure.lost:
        yield unfinished("feeding the graphs as the source does", expected.failure)
    elif expected.failure:
        raise Blocked(f"feeding the graphs as the source does {gist(str(expected.failure))}")


def _scales_otherwise(model: Model) -> None:
    if model.pixel_grid is None:
        raise NotApplicable("the runtime scales images as the source does")


@rule("PATH004", "note", needs=[PATHS], concerns=_scales_otherwise, after=(*_ANSWERS, "PATH001"))
def caller_must_scale_images(model: Model, check: Check) -> Iterator[Fault]:
    """GenAI scales an image for Qwen otherwise than the source, so a program should scale it first.

    GenAI shrinks a photo without smoothing it, so fine print turns into bands, and it rounds sizes otherwise. That
    happens before any graph of the directory. `run`, `evaluate` and the printed programs scale first.
    """
    prompts = compare_answers(check.read(PATHS).runs[0].answers, _expected(check).answers)
    prompt = next((each for each in prompts if each.name == NOT_SCALED), None)
    if prompt is None:
        raise Blocked(f"there is no answer with {NOT_SCALED}")
    if not prompt.is_equal:
        message = f"GenAI scales images otherwise than the source: {difference(prompt)}."
        yield Fault("", message, "Scale each image first, as the program from `vlmconvert usage` does.")
