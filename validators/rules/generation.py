"""What happens when the directory is really loaded and asked."""

import math
from collections.abc import Iterator

from vlmconvert.core.wording import listed, shortened
from vlmconvert.core.workers import WorkerFailure
from vlmconvert.validators.directory import Blocked
from vlmconvert.validators.known_errors import cure_for, gist
from vlmconvert.validators.loading import is_present
from vlmconvert.validators.rehearsal import ONE_IMAGE, OTHER_IMAGE, Outcome, outcomes_of
from vlmconvert.validators.rule import Fault, rule
from vlmconvert.validators.subject import NotApplicable, Subject

# A manifest's hashes say nothing about whether the model runs.
_NO_KNOWN_CAUSE = ("FILE00", "FILE010", "RT", "PARAM", "SHAPE", "TOK", "PROMPT", "NPU")


def _failure_fault(doing: str, failed: list[Outcome]) -> Iterator[Fault]:
    failure: WorkerFailure | None = failed[0].failure if failed else None
    if failure:
        detail = f": {gist(failure.detail)}" if failure.detail else ""
        fix = (
            "Close other programs, or use smaller weights or images."
            if failure.out_of_memory
            else cure_for(str(failure))
        )
        yield Fault("", f"{doing} on {listed(outcome.place for outcome in failed)} {failure.what}{detail}.", fix)


def _answered(subject: Subject) -> list[Outcome]:
    outcomes = [outcome for outcome in outcomes_of(subject) if outcome.answers]
    if not outcomes:
        raise Blocked("the model gave no answer")
    return outcomes


@rule("RUN001", "error", after=_NO_KNOWN_CAUSE)
def does_not_load(subject: Subject) -> Iterator[Fault]:
    """The runtime fails, crashes or hangs while it loads the directory.

    With `--run`, GenAI is tried with paged attention and without, OVMS's target as GenAI with paged attention, and
    the NPU through its plugin. Each load has a process of its own, so a segmentation fault is a finding too.
    """
    yield from _failure_fault("Loading", [o for o in outcomes_of(subject) if o.failure and o.failed_in is None])


@rule("RUN002", "error", after=(*_NO_KNOWN_CAUSE, "RUN001"))
def generation_fails(subject: Subject) -> Iterator[Fault]:
    """The runtime fails, crashes or hangs on a prompt.

    `--run` tries text alone, one image, a second turn, another image and two images. A build tries one image.
    """
    outcomes = outcomes_of(subject)
    for scenario in dict.fromkeys(outcome.failed_in for outcome in outcomes if outcome.failure):
        failed = [outcome for outcome in outcomes if outcome.failure and outcome.failed_in == scenario]
        yield from _failure_fault(f"Generating with {scenario}", failed)
    for outcome in outcomes:
        subject.gaps += [Blocked(f"not tried with {name}: {reason}") for name, reason in outcome.left_out.items()]


@rule("RUN003", "error", after=_NO_KNOWN_CAUSE)
def not_a_number(subject: Subject) -> Iterator[Fault]:
    """The model's scores are NaN or infinite, so its answer is one token over and over.

    An activation overflowed, most often in fp16 in the vision merger, or a weight is not finite.
    """
    for outcome in _answered(subject):
        for scenario, answer in outcome.answers.items():
            if not math.isfinite(answer.score):
                message = f"With {scenario} on {outcome.place} the scores are {answer.score}."
                yield Fault(
                    "", message, "Check the weights with --all-weights. On a GPU, set INFERENCE_PRECISION_HINT to f32."
                )
                return


@rule("RUN004", "error", after=(*_NO_KNOWN_CAUSE, "RUN003"))
def image_is_ignored(subject: Subject) -> Iterator[Fault]:
    """A red circle and a blue square get the very same answer, with the very same scores.

    The image does not reach the language model, which then describes a picture that it has never seen.
    """
    for outcome in _answered(subject):
        red, blue = outcome.answers.get(ONE_IMAGE.name), outcome.answers.get(OTHER_IMAGE.name)
        if red is None or blue is None:
            raise Blocked("it takes two generations; `vlmconvert validate --run` makes them")
        if red.tokens == blue.tokens and math.isclose(red.score, blue.score, rel_tol=1e-5):
            message = f"On {outcome.place} two different images both get {shortened(red.text)!r}, with equal scores."
            fix = "Check image_mean and image_std, then export the vision submodels again."
            yield Fault(subject.file_of("vision_embeddings"), message, fix)
            return


@rule("RUN005", "note", after=_NO_KNOWN_CAUSE)
def not_run_on_target(subject: Subject) -> Iterator[Fault]:
    """Something stood in for the target's device or server, so the run proves less.

    Without an NPU, the NPU plugin's own static pipeline is built and then executed by the CPU. That proves the
    plugin's graph rewrites and length limits, but not its compiler, its driver or the NPU's arithmetic.
    """
    target = subject.target
    if target.device == "cpu" and target.runtime != "ovms" and not target.runtime_version:
        raise NotApplicable("the target is this machine's CPU")
    _answered(subject)
    unproven = []
    if not is_present(target.device):
        device = target.device.upper()
        unproven += [f"the {device}'s compiler, driver and arithmetic, as this machine has no {device}"]
    if target.runtime == "ovms":
        unproven += ["the OVMS server, for which GenAI stood in"]
    if target.runtime_version:
        unproven += [f"release {target.runtime_version}, as the installed runtime did the run"]
    if unproven:
        yield Fault("", f"Not proven: {'; '.join(unproven)}.", "Run `vlmconvert validate --run` on the target machine.")
