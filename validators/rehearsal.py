"""Generate for real on each backend of the target, in workers, and keep what happened."""

from dataclasses import dataclass, field

from vlmconvert.core.progress import Step
from vlmconvert.core.workers import Event, WorkerFailure, run_worker
from vlmconvert.validators.budget import ROOM_FOR_TEXT
from vlmconvert.validators.directory import Blocked
from vlmconvert.validators.loading import plan_load, runtime_packages
from vlmconvert.validators.report import Run
from vlmconvert.validators.runtime.generation_jobs import Rehearsal, Scenario
from vlmconvert.validators.runtime.sessions import Answer
from vlmconvert.validators.subject import Subject
from vlmconvert.validators.tokenizer_probe import probe_of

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


@dataclass
class Outcome:
    backend: str
    device: str
    answers: dict[str, Answer] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    failure: WorkerFailure | None = None
    failed_in: str | None = None
    """The scenario; None if the model did not load."""

    @property
    def place(self) -> str:
        return f"{self.device}{f' with the {self.backend} backend' if self.backend else ''}"


def outcomes_of(subject: Subject) -> list[Outcome]:
    if subject.options.run == "no":
        raise Blocked("nothing was generated; add --run")
    if subject.family.remote_code and not subject.target.genai and not subject.options.trust_remote_code:
        raise Blocked("optimum-intel would run the directory's code; add --trust-remote-code if you have read it")
    return subject.once(_rehearse_all)


def _backends(subject: Subject) -> list[str]:
    target = subject.target
    if not target.genai or target.device == "npu":
        return [""]
    if target.runtime == "ovms":
        return ["PA"]
    if subject.options.run == "once":
        return [""]
    # A backend that a warning has ruled out would only fail again for the same cause.
    ruled_out = {"PA": ("PARAM007", "PARAM008"), "SDPA": ("PARAM006",)}
    return [backend for backend, rules in ruled_out.items() if not subject.has_finding(*rules)] or [""]


def _scenarios(subject: Subject) -> tuple[list[Scenario], dict[str, str]]:
    if subject.options.run == "once":
        return [ONE_IMAGE], {}
    scenarios, left_out = [TEXT_ONLY, ONE_IMAGE, SECOND_TURN, OTHER_IMAGE, TWO_IMAGES], {}
    lengths, limit = probe_of(subject).results.get("lengths", {}), subject.budget.limit if subject.budget else None
    if limit and lengths.get("pair", 0) + ROOM_FOR_TEXT > limit:
        left_out[TWO_IMAGES.name] = "they do not fit the prompt limit"
    if limit and subject.target.images == 1 and lengths.get("typical", 0) + 3 * ROOM_FOR_TEXT > limit:
        left_out[SECOND_TURN.name] = "it does not fit the prompt limit"
    if subject.has_finding("SHAPE006", "PROMPT005"):
        left_out[TWO_IMAGES.name] = "a warning above rules them out"
    return [scenario for scenario in scenarios if scenario.name not in left_out], left_out


def _rehearse_all(subject: Subject) -> list[Outcome]:
    outcomes = [_rehearse(subject, backend) for backend in _backends(subject)]
    runtime = "genai" if subject.target.genai else "optimum"
    subject.runs += [Run(runtime, o.backend, o.device, tuple(o.answers)) for o in outcomes if o.answers]
    return outcomes


def _rehearse(subject: Subject, backend: str) -> Outcome:
    load, device = plan_load(subject, backend)
    scenarios, left_out = _scenarios(subject)
    outcome = Outcome(backend, device, left_out=left_out)

    def note(event: Event) -> None:
        if "begin" in event:
            outcome.failed_in = event["begin"]
            subject.options.progress(Step(f"Generating with {event['begin']}"))
        elif "answer" in event:
            outcome.answers[event["end"]] = Answer(**event["answer"])
        else:
            outcome.left_out[event["end"]] = event["unsupported"]

    packages = runtime_packages(subject)
    subject.options.progress(Step(f"Loading the model on {outcome.place}"))
    try:
        run_worker(
            "vlmconvert.validators.runtime.generation_jobs:rehearse",
            Rehearsal(load, tuple(scenarios), subject.target.typical_image, _NEW_TOKENS),
            on_event=note,
            log=subject.options.log,
            packages=packages,
            silence_limit=subject.options.timeout or SILENCE_SECONDS,
        )
    except WorkerFailure as failure:
        outcome.failure = failure
    return outcome
