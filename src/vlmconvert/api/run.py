"""Put one question to a model directory and stream the answer."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from vlmconvert.core.cache import new_log
from vlmconvert.core.errors import UsageError, VlmconvertError
from vlmconvert.core.images import open_image
from vlmconvert.core.progress import Step
from vlmconvert.core.wording import listed
from vlmconvert.core.worker_failure import WorkerFailure
from vlmconvert.core.workers import run_worker
from vlmconvert.families import ImageLayout, Size
from vlmconvert.kinds import Device
from vlmconvert.modeldir.prompts import reserved_in
from vlmconvert.modeldir.static_set import has_static_graphs
from vlmconvert.runtime.devices import is_present
from vlmconvert.runtime.generation_jobs import Question, answer_question
from vlmconvert.runtime.known_errors import fix_for, gist
from vlmconvert.runtime.load_options import graph_load, packages_for, runtime_load
from vlmconvert.runtime.sessions import Answer
from vlmconvert.validators.engine import chosen_codes, examine
from vlmconvert.validators.rules.prompt_budget import prompt_limit
from vlmconvert.validators.subject import Subject

# The rules that cost no worker and no hashing.
_QUICK_RULES = ("FILE00", "RT001", "PARAM", "SHAPE", "STATIC")


@dataclass(frozen=True)
class Reply:
    answer: Answer
    summary: str
    """How the tokens were spent, and whether the answer was cut."""


def ask(
    subject: Subject,
    text: str,
    images: Sequence[Path],
    max_new_tokens: int,
    on_text: Callable[[str], None],
    *,
    static: bool,
) -> Reply:
    sizes = [Size(*open_image(path).size) for path in images]
    refuse_faulty(subject)
    static = static or (subject.target.device == Device.NPU and not subject.target.genai)
    _refuse_unrunnable(subject, static)
    _refuse_placeholders(subject, text)
    load = graph_load(subject, static=True) if static else runtime_load(subject)
    way = "in GenAI" if subject.target.genai else "in optimum-intel"
    limit, layouts = prompt_limit(subject)[0], _layouts(subject, images, sizes)
    if load.graphs:  # it fits the pictures to its shapes, and so counts the tokens itself
        dynamic = [submodel.name for submodel in subject.submodels if submodel.name not in load.graphs.static_submodels]
        way, layouts = f"as static graphs{f', but for {listed(dynamic)},' if dynamic else ''}", None
    question = Question(load, text, tuple(images), layouts, limit, max_new_tokens)

    def relay(event: Step | str) -> None:
        if isinstance(event, str):
            on_text(event)
        else:
            subject.options.progress(event)

    packages, log = packages_for(load, subject), new_log("run")
    subject.options.progress(Step(f"Loading the model {way} on {load.device_text}"))
    try:
        answer = run_worker(answer_question, question, on_event=relay, log=log, packages=packages)
    except WorkerFailure as failure:
        detail = f": {gist(failure.detail)}" if failure.detail else ""
        fix = f"{fix_for(str(failure))} `vlmconvert validate` may name the cause. The log is {log}"
        raise VlmconvertError(f"The runtime {failure.what}{detail}.", fix) from failure
    if math.isnan(answer.score):
        raise VlmconvertError("The model's scores are NaN, so it has no answer.", "Run `vlmconvert explain RUN003`.")
    return Reply(answer, _summary(question, answer))


def _summary(question: Question, answer: Answer) -> str:
    spent = f"{answer.prompt_tokens:,}"
    if rows := answer.image_rows or sum(layout.rows for layout in question.layouts or ()):
        spent = f"{rows:,} for images + {answer.prompt_tokens - rows:,} for the template and the text = {spent}"
    limit = f" of {question.limit:,}" if question.limit else ""
    summary = f"Prompt tokens: {spent}{limit}. Answer tokens: {len(answer.tokens):,}."
    if answer.finished:
        return summary
    if len(answer.tokens) >= question.max_new_tokens:
        return f"{summary}\nThe answer was cut at --max-new-tokens."
    return f"{summary}\nThe answer was cut because the static KV cache is full. Raise prompt.min_response_len."


def refuse_faulty(subject: Subject) -> None:
    for finding in examine(subject, chosen_codes(_QUICK_RULES)).errors[:1]:
        raise VlmconvertError(
            f"{finding.file or subject.directory.name}: {finding.message} ({finding.rule})", finding.fix
        )


def _refuse_unrunnable(subject: Subject, static: bool) -> None:
    if static and not has_static_graphs(subject.directory):
        raise UsageError(
            f"{subject.directory.name} has no static graphs.", "Build it with `static: true` for its submodels."
        )
    if subject.family.remote_code and not (static or subject.target.genai or subject.options.trust_remote_code):
        raise UsageError(
            f"optimum-intel runs {subject.family.title} with Python code from its directory.",
            "Read that code and pass --trust-remote-code, or use --runtime genai, which runs none.",
        )
    if subject.target.device == Device.GPU and not is_present(Device.GPU):
        raise UsageError("OpenVINO finds no GPU on this machine.", "Install Intel's GPU driver, or pass --device cpu.")


def _refuse_placeholders(subject: Subject, text: str) -> None:
    if reserved := reserved_in(text, subject.family):
        raise UsageError(
            f"The prompt holds {reserved}, which the model reads as the place of an image.",
            "Leave it out. Each --image gets its place by itself.",
        )


def _layouts(subject: Subject, images: Sequence[Path], sizes: list[Size]) -> tuple[ImageLayout, ...] | None:
    imaging, layouts = subject.family.imaging, []
    if imaging is None or imaging.layout is None:
        return None
    for index, (path, size) in enumerate(zip(images, sizes, strict=True)):
        try:
            layouts.append(imaging.layout(subject.settings, size, index))
        except ValueError as reason:
            raise UsageError(f"{subject.family.title} refuses {path}: {reason}.", "Pad or crop the image.") from reason
    return tuple(layouts)
