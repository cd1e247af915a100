"""Generate for real on each backend of the target, in workers, and keep what happened."""

import contextlib
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal, TypeVar

from vlmconvert.core.cache import cache_folder, work_folder
from vlmconvert.core.progress import Step
from vlmconvert.core.worker_failure import WorkerFailure
from vlmconvert.core.worker_messages import Emit
from vlmconvert.core.workers import run_worker
from vlmconvert.kinds import Backend, Device, Runtime
from vlmconvert.modeldir.directory import Blocked
from vlmconvert.modeldir.static_set import has_static_graphs, read_shapes
from vlmconvert.modeldir.token_budget import ROOM_FOR_TEXT, layouts_for
from vlmconvert.runtime import tokenizer_stages as stages
from vlmconvert.runtime.devices import is_present
from vlmconvert.runtime.generation_jobs import Answered, Began, GenerationEvent, GenerationRequest, Scenario, generate
from vlmconvert.runtime.load_options import graph_load, packages_for, reference_load, runtime_load
from vlmconvert.runtime.sessions import Answer, Load
from vlmconvert.runtime.tokenizer_inspection import probe_of
from vlmconvert.runtime.tokenizer_stages import Lengths

from .report.model import Run
from .subject import Subject

T = TypeVar("T")
E = TypeVar("E")

SILENCE_SECONDS = 1800
"""For a load or one short answer. Compiling a large model for an NPU takes many minutes."""
_NEW_TOKENS = 8
_ASK = "What colour is the shape?"
_RED, _BLUE = ("red", "circle"), ("blue", "square")

TEXT_ONLY = Scenario("text only", "Name a colour.")
ONE_IMAGE = Scenario("one image", _ASK, (_RED,))
SECOND_TURN = Scenario("a second turn", "And its form?", continues=True)
OTHER_IMAGE = Scenario("another image", _ASK, (_BLUE,))
TWO_IMAGES = Scenario("two images", "How do they differ?", (_RED, _BLUE))
AT_THE_LIMIT = Scenario("a prompt at the limit", _ASK, (_RED,))

Purpose = Literal["target", "static graphs", "warm cache", "reference"]


@dataclass
class GenerationRun:
    purpose: Purpose
    backend: Backend
    device: str
    answers: dict[str, Answer] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    failure: WorkerFailure | None = None
    failed_in: str | None = None
    """The scenario; None if the model did not load."""

    @property
    def place(self) -> str:
        ways = [f"the {self.backend} backend"] if self.backend else []
        ways += {"static graphs": ["the static graphs"], "warm cache": ["a warm cache"]}.get(self.purpose, [])
        return f"{self.device}{' with ' if ways else ''}{' and '.join(ways)}"


def require_running(subject: Subject) -> None:
    if subject.options.run == "no":
        raise Blocked("nothing was generated; `vlmconvert validate --run` does that")
    if subject.family.remote_code and not subject.target.genai and not subject.options.trust_remote_code:
        raise Blocked("optimum-intel would run the directory's code; add --trust-remote-code if you have read it")


def runs_of(subject: Subject) -> list[GenerationRun]:
    require_running(subject)
    return subject.once(_generate_all)


def _backends(subject: Subject) -> list[Backend]:
    target = subject.target
    if not target.genai or target.device == Device.NPU:
        return [Backend.DEFAULT]
    if target.runtime == Runtime.OVMS:
        return [Backend.PAGED]
    if subject.options.run == "once":
        return [Backend.DEFAULT]
    # A backend that a warning has ruled out would only fail again for the same cause.
    ruled_out = {Backend.PAGED: ("PARAM007", "PARAM008"), Backend.SDPA: ("PARAM006",)}
    return [backend for backend, rules in ruled_out.items() if not subject.has_finding(*rules)] or [Backend.DEFAULT]


def _at_the_limit(subject: Subject, limit: int | None) -> list[Scenario]:
    imaging = subject.family.imaging
    if not (limit and imaging and imaging.layout):
        return []
    (layout,) = layouts_for(imaging, subject.settings, subject.target.typical_image, 1)
    return [replace(AT_THE_LIMIT, fills=(limit, layout))]


def _scenarios(subject: Subject) -> tuple[list[Scenario], dict[str, str]]:
    target = subject.target
    longest = _at_the_limit(subject, target.max_prompt_len) if target.device == Device.NPU and target.genai else []
    if subject.options.run == "once":
        return [ONE_IMAGE, *longest], {}
    scenarios, left_out = [TEXT_ONLY, ONE_IMAGE, SECOND_TURN, OTHER_IMAGE, TWO_IMAGES, *longest], {}
    lengths, limit = (
        probe_of(subject).get(stages.LENGTHS) or Lengths(),
        subject.budget.limit if subject.budget else None,
    )
    if limit and lengths.pair + ROOM_FOR_TEXT > limit:
        left_out[TWO_IMAGES.name] = "they do not fit the prompt limit"
    if limit and target.images == 1 and lengths.typical + 3 * ROOM_FOR_TEXT > limit:
        left_out[SECOND_TURN.name] = "it does not fit the prompt limit"
    if subject.has_finding("SHAPE006", "PROMPT005"):
        left_out[TWO_IMAGES.name] = "a warning above rules them out"
    return [scenario for scenario in scenarios if scenario.name not in left_out], left_out


def why_no_cache(subject: Subject) -> str | None:
    if subject.options.run != "full":
        return "it takes a second load; `vlmconvert validate --run` makes it"
    if subject.target.device == Device.NPU and subject.target.genai and not is_present(Device.NPU):
        return "the NPU plugin caches nothing without an NPU"
    if shutil.disk_usage(cache_folder("compiled")).free < 3 * sum(subject.directory.sizes.values()):
        return "the disk of the cache folder has no room for a compiled copy"
    return None


def _generate_all(subject: Subject) -> list[GenerationRun]:
    (scenarios, left_out), runs = _scenarios(subject), []
    for index, backend in enumerate(_backends(subject)):
        load = runtime_load(subject, backend)
        with_cache = index == 0 and not why_no_cache(subject)
        with work_folder("compiled") if with_cache else contextlib.nullcontext() as cache:
            load = replace(load, properties={**load.properties, "CACHE_DIR": str(cache)}) if cache else load
            runs.append(
                _generate(
                    subject,
                    load,
                    scenarios,
                    GenerationRun("target", backend, load.device_text, left_out=dict(left_out)),
                )
            )
            if cache and not runs[-1].failure:
                runs.append(
                    _generate(subject, load, [ONE_IMAGE], GenerationRun("warm cache", backend, load.device_text))
                )
    is_static = has_static_graphs(subject.directory)
    if is_static and not runs[0].failure:
        load = graph_load(subject, static=True)
        longest = (
            _at_the_limit(subject, read_shapes(subject.directory).max_prompt_len) if not subject.target.genai else []
        )
        runs.append(
            _generate(
                subject, load, [ONE_IMAGE, *longest], GenerationRun("static graphs", Backend.DEFAULT, load.device_text)
            )
        )
    if (is_static or subject.target.device == Device.NPU) and not runs[0].failure:
        runs.append(
            _generate(subject, reference_load(subject), [ONE_IMAGE], GenerationRun("reference", Backend.DEFAULT, "CPU"))
        )

    for run in (run for run in runs if run.answers and run.purpose != "reference"):
        runtime = "static graphs" if run.purpose == "static graphs" else "genai" if subject.target.genai else "optimum"
        names = ("one image from a warm cache",) if run.purpose == "warm cache" else tuple(run.answers)
        subject.runs.append(Run(runtime, run.backend, run.device, names))
    return runs


def run_job(
    subject: Subject,
    job: Callable[[GenerationRequest, Emit[E]], T],
    load: Load,
    scenarios: list[Scenario],
    on_event: Callable[[E], None] | None = None,
) -> T:
    return run_worker(
        job,
        GenerationRequest(load, tuple(scenarios), subject.target.typical_image, _NEW_TOKENS),
        on_event=on_event,
        log=subject.options.log,
        packages=packages_for(load, subject),
        silence_limit=subject.options.timeout or SILENCE_SECONDS,
    )


def _generate(subject: Subject, load: Load, scenarios: list[Scenario], run: GenerationRun) -> GenerationRun:
    def note(event: GenerationEvent) -> None:
        if isinstance(event, Began):
            run.failed_in = event.scenario
            subject.options.progress(Step(f"Generating with {event.scenario}"))
        elif isinstance(event, Answered):
            run.answers[event.scenario] = event.answer
        else:
            run.left_out[event.scenario] = event.reason

    subject.options.progress(Step(f"Loading the model on {run.place}"))
    try:
        run_job(subject, generate, load, scenarios, note)
    except WorkerFailure as failure:
        run.failure = failure
    return run
