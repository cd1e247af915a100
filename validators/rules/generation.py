"""What happens when the directory is really loaded and asked."""

import math
from collections.abc import Iterator
from dataclasses import replace

from vlmconvert.core.wording import listed, shortened
from vlmconvert.core.worker_failure import WorkerFailure
from vlmconvert.families import Role
from vlmconvert.ir.weights import LARGEST_FP16
from vlmconvert.kinds import Device, Runtime
from vlmconvert.modeldir.directory import Blocked
from vlmconvert.modeldir.model import Model
from vlmconvert.modeldir.static_set import has_static_graphs
from vlmconvert.runtime.known_errors import fix_for, gist
from vlmconvert.runtime.scenarios import ONE_IMAGE, OTHER_IMAGE
from vlmconvert.runtime.sessions import Answer

from ..check import Check, NotApplicable
from ..evidence import ACTIVATIONS, GENERATION_RUNS, GenerationRun, Purpose
from ..rule import Fault, rule
from ..unfinished import unfinished

NO_KNOWN_CAUSE = (
    "FILE",
    "RT",
    "PARAM",
    "SHAPE",
    "TOK",
    "PROMPT",
    "NPU",
    "STATIC",
    "SET003",
    "SET005",
    "PATH002",
    "PATH003",
)


def _failure_fault(model: Model, doing: str, failed: list[GenerationRun]) -> Iterator[Fault]:
    failure: WorkerFailure | None = failed[0].failure if failed else None
    if failure:
        detail = f": {gist(failure.detail)}" if failure.detail else ""
        fix = (
            "Close other programs, or use smaller weights or images."
            if failure.out_of_memory
            else fix_for(str(failure))
        )
        message = f"{doing} on {listed(run.place for run in failed)} {failure.what}{detail}."
        is_spare = model.target.genai and all(_is_static_on_real_npu(run) for run in failed)
        yield Fault("", message, fix, severity="warning" if is_spare else None)


def _is_static_on_real_npu(run: GenerationRun) -> bool:
    return run.purpose == Purpose.STATIC_GRAPHS and run.load.hardware == Device.NPU


def _must_work(check: Check) -> list[GenerationRun]:
    return [run for run in check.read(GENERATION_RUNS).runs if run.purpose in (Purpose.TARGET, Purpose.STATIC_GRAPHS)]


def _answered(check: Check) -> list[GenerationRun]:
    runs = [run for run in _must_work(check) if run.answers]
    if not runs:
        raise Blocked("the model gave no answer")
    for run in _must_work(check):
        if run.failure:
            check.leave_out(f"the run on {run.place} did not finish")
    return runs


def _lost_runs(check: Check, purpose: Purpose) -> list[Fault]:
    return [
        unfinished(f"generating on {run.place}", run.failure)
        for run in check.read(GENERATION_RUNS).runs
        if run.purpose == purpose and run.failure and run.failure.lost
    ]


@rule("RUN001", "error", needs=[GENERATION_RUNS], after=NO_KNOWN_CAUSE)
def does_not_load(model: Model, check: Check) -> Iterator[Fault]:
    """The runtime fails, crashes or hangs while it loads the directory.

    With `--run`, GenAI is tried with paged attention and without, OVMS's target as GenAI with paged attention, and
    the NPU through its plugin. Each load has a process of its own, so a segmentation fault is a finding too.
    GenAI uses no static graph, so for it their failure on a real NPU is a warning.
    """
    yield from _failure_fault(
        model, "Loading", [run for run in _must_work(check) if run.failure and run.failed_in is None]
    )


@rule("RUN002", "error", needs=[GENERATION_RUNS], after=(*NO_KNOWN_CAUSE, "RUN001"))
def generation_fails(model: Model, check: Check) -> Iterator[Fault]:
    """The runtime fails, crashes or hangs on a prompt.

    `--run` tries text alone, one image, a second turn, another image and two images. A build tries one image.
    On the NPU both also try a prompt of exactly the limit. Static graphs are run too.
    """
    runs = _must_work(check)
    for scenario in dict.fromkeys(run.failed_in for run in runs if run.failure):
        failed = [run for run in runs if run.failure and run.failed_in == scenario]
        yield from _failure_fault(model, f"Generating with {scenario}", failed)
    for run in runs:
        check.leave_out(*(f"not tried with {name}: {reason}" for name, reason in run.left_out.items()))


@rule("RUN003", "error", needs=[GENERATION_RUNS], after=NO_KNOWN_CAUSE)
def not_a_number(model: Model, check: Check) -> Iterator[Fault]:
    """The model's scores are NaN or infinite, so its answer is one token over and over.

    An activation overflowed, most often in fp16 in the vision merger, or a weight is not finite.
    """
    for run in _answered(check):
        for scenario, answer in run.answers.items():
            if not math.isfinite(answer.score):
                message = f"With {scenario} on {run.place} the scores are {answer.score}."
                yield Fault(
                    "",
                    message,
                    "Run `vlmconvert validate --all-weights`. On a GPU, set INFERENCE_PRECISION_HINT to f32.",
                )
                return


@rule("RUN004", "error", needs=[GENERATION_RUNS], after=(*NO_KNOWN_CAUSE, "RUN003"))
def image_is_ignored(model: Model, check: Check) -> Iterator[Fault]:
    """A red circle and a blue square get the very same answer, with the very same scores.

    The image does not reach the language model, which then describes an image that it has never seen.
    """
    for run in (run for run in _answered(check) if run.purpose == Purpose.TARGET):
        red = run.answers.get(ONE_IMAGE.name)
        blue = run.answers.get(OTHER_IMAGE.name)
        if red is None or blue is None:
            raise Blocked("it needs two answers from the model", "`vlmconvert validate --run` does that")
        if red.tokens == blue.tokens and math.isclose(red.score, blue.score, rel_tol=1e-5):
            message = f"On {run.place} two different images both get {shortened(red.text)!r}, with equal scores."
            fix = "Check image_mean and image_std, then export the vision submodels again."
            yield Fault(model.file_of(Role.VISION), message, fix)
            return


def _uses_npu_plugin(check: Check) -> bool:
    return any(run.load.device == Device.NPU for run in _must_work(check))


def _another_machine(model: Model) -> None:
    target = model.target
    if target.device == Device.CPU and target.runtime != Runtime.OVMS and not target.runtime_version:
        raise NotApplicable("the target is this machine's CPU")


@rule("RUN005", "note", needs=[GENERATION_RUNS], concerns=_another_machine, after=NO_KNOWN_CAUSE)
def not_run_on_target(model: Model, check: Check) -> Iterator[Fault]:
    """The target's device or server is not on this machine. The run used a substitute, and so proves less.

    Without an NPU, the NPU plugin's own static pipeline is built and then executed by the CPU. That proves the
    plugin's graph rewrites and length limits, but not the driver or the NPU's arithmetic. NPU003 tries the compiler.
    Where OpenVINO has no NPU plugin, as on macOS and ARM, the CPU's own pipeline runs.
    """
    target = model.target
    _answered(check)
    unproven = []
    if not any(run.load.hardware == target.device for run in _must_work(check)):
        device = target.device.plugin
        parts = "driver and arithmetic" if target.device == Device.NPU else "compiler, driver and arithmetic"
        unproven += [f"the {device}'s {parts}, as this machine has no {target.hardware_name}"]
    if target.device == Device.NPU and not _uses_npu_plugin(check):
        unproven += ["the NPU plugin's rewrites and length limits, as no run went through that plugin"]
    if target.runtime == Runtime.OVMS:
        unproven += ["the OVMS server, as GenAI ran in its place"]
    if target.runtime_version:
        unproven += [f"release {target.runtime_version}, as the installed runtime did the run"]
    if unproven:
        yield Fault("", f"Not proven: {'; '.join(unproven)}.", "Run `vlmconvert validate --run` on the target machine.")


def _answer_to_one_image(check: Check, purpose: Purpose) -> tuple[GenerationRun, Answer]:
    for run in check.read(GENERATION_RUNS).runs:
        if run.purpose == purpose and ONE_IMAGE.name in run.answers:
            return run, run.answers[ONE_IMAGE.name]
    raise Blocked(f"the {purpose} run gave no answer")


def _disagreement(run: GenerationRun, answer: Answer, other: Answer, other_name: str, compared: int) -> str | None:
    if answer.tokens[:compared] == other.tokens[:compared]:
        return None
    ours = shortened(answer.text)
    theirs = shortened(other.text)
    return f"On {run.place} the answer is {ours!r}, but {other_name} it is {theirs!r}."


def _static_shapes(model: Model) -> None:
    if not has_static_graphs(model.directory) and not (model.target.device == Device.NPU and model.target.genai):
        raise NotApplicable("it concerns the NPU and static graphs")


@rule("RUN006", "warning", needs=[GENERATION_RUNS], concerns=_static_shapes, after=NO_KNOWN_CAUSE)
def differs_from_cpu(model: Model, check: Check) -> Iterator[Fault]:
    """A real NPU or the static graphs give other tokens than the dynamic model on the CPU.

    The CPU runs without its quantized KV cache and activations. The arithmetic or the image's size still differs, so
    only the first token is compared.
    """
    if lost := _lost_runs(check, Purpose.REFERENCE):
        yield from lost
        return
    runs = [run for run in _must_work(check) if run.purpose == Purpose.STATIC_GRAPHS or run.load.hardware == Device.NPU]
    if not runs:
        raise Blocked("this machine has no NPU")
    _, reference = _answer_to_one_image(check, Purpose.REFERENCE)
    for purpose in dict.fromkeys(run.purpose for run in runs):
        run, answer = _answer_to_one_image(check, purpose)
        if message := _disagreement(run, answer, reference, "on the CPU", 1):
            yield Fault(
                "",
                message,
                "Compare the two on images of your own before you rely on it.",
                reference.tokens,
                answer.tokens,
            )


@rule("RUN007", "warning", needs=[GENERATION_RUNS], after=NO_KNOWN_CAUSE)
def warm_cache_differs(model: Model, check: Check) -> Iterator[Fault]:
    """Loaded from its cache of compiled models, the model fails, or answers differently from a newly compiled one.

    `--run` loads twice, with a cache in a temporary folder. Users report GPU models that break only on the second
    start. Under Wine, GenAI 2026.4 for Windows crashes when it loads a model with paged attention from the cache.
    """
    run, cold = _answer_to_one_image(check, Purpose.TARGET)
    generation = check.read(GENERATION_RUNS)
    # The same load without the cache has worked, so a crash is this rule's result.
    warm_runs = [warm for warm in generation.runs if warm.purpose == Purpose.WARM_CACHE]
    has_crashed = any(warm.failure.crashed for warm in warm_runs if warm.failure)
    if not has_crashed and (lost := _lost_runs(check, Purpose.WARM_CACHE)):
        yield replace(lost[0], fix=f'{lost[0].fix} If it fails again, load with CACHE_DIR="".')
        return
    if generation.why_no_cache:
        raise generation.why_no_cache
    fix = 'Load with CACHE_DIR="".'
    for warm in warm_runs:
        if warm.failure:
            yield Fault("", f"On {warm.place} the runtime {gist(str(warm.failure))}.", fix)
            return
    run, answer = _answer_to_one_image(check, Purpose.WARM_CACHE)
    if message := _disagreement(run, answer, cold, "from a cold one", 2):
        yield Fault("", message, fix, cold.tokens, answer.tokens)


def _fp16_devices(model: Model) -> None:
    if model.target.device == Device.CPU:
        raise NotApplicable("the CPU does not compute in fp16")


@rule(
    "RUN008",
    "warning",
    needs=[ACTIVATIONS],
    concerns=_fp16_devices,
    after=(*NO_KNOWN_CAUSE, "RUN001", "RUN002", "RUN003"),
)
def near_fp16_limit(model: Model, check: Check) -> Iterator[Fault]:
    """An activation comes within a factor of two of 65,504, the largest number in fp16.

    GPUs and NPUs compute in fp16, so another image may overflow there and get `!!!!!!` for an answer, while a CPU
    is fine. The outputs of all linear layers and their sums are watched for one prompt, in f32 on the CPU.
    """
    peaks = check.read(ACTIVATIONS)
    if isinstance(peaks, WorkerFailure):
        if not peaks.lost:
            raise Blocked(f"measuring the activations {peaks.what}")
        yield unfinished("measuring the activations", peaks)
        return
    for name, (layer, peak) in peaks.items():
        # GenAI keeps the vision submodels of an NPU model on the CPU.
        in_fp16 = name == Role.LANGUAGE or model.target.device == Device.GPU or has_static_graphs(model.directory)
        if in_fp16 and peak > LARGEST_FP16 / 2:
            fix = "On a GPU, load this submodel with ACTIVATIONS_SCALE_FACTOR=8 or INFERENCE_PRECISION_HINT=f32."
            yield Fault(
                model.file_of(name),
                f"{shortened(layer)!r} reaches {peak:,.0f}.",
                fix,
                LARGEST_FP16,
                round(min(peak, 1e38)),
            )
