"""Put one question to a model directory and stream the answer."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from vlmconvert.core.cache import KEPT_COMPILES, cache_folder, new_log
from vlmconvert.core.errors import UsageError, VlmconvertError
from vlmconvert.core.images import open_image
from vlmconvert.core.progress import Progress, Step, silent
from vlmconvert.core.wording import listed
from vlmconvert.core.worker_failure import WorkerFailure
from vlmconvert.core.workers import run_worker
from vlmconvert.families import ImageLayout, Size, UnusableValue
from vlmconvert.kinds import Device
from vlmconvert.modeldir.directory import Blocked
from vlmconvert.modeldir.model import Model
from vlmconvert.modeldir.prompts import reserved_in
from vlmconvert.modeldir.static_set import has_static_graphs
from vlmconvert.runtime.devices import is_present
from vlmconvert.runtime.generation_jobs import Question, answer_question
from vlmconvert.runtime.known_errors import fix_for, gist
from vlmconvert.runtime.load_options import graph_load, packages_for, runtime_load, with_compile_cache
from vlmconvert.runtime.sessions import Answer, Load
from vlmconvert.validators.advice import RESTORE_VALUE
from vlmconvert.validators.engine import chosen_codes, examine
from vlmconvert.validators.options import Options

# The rules that cost no worker and no hashing.
_QUICK_RULES = chosen_codes(["FILE", "RT001", "PARAM", "SHAPE", "STATIC"], ignore=["FILE010", "FILE012"])


@dataclass(frozen=True)
class Reply:
    answer: Answer
    summary: str
    """How the tokens were spent, and whether the answer was cut."""


def ask(
    model: Model,
    text: str,
    images: Sequence[Path],
    max_new_tokens: int,
    on_text: Callable[[str], None],
    *,
    static: bool,
    trust_remote_code: bool,
    progress: Progress,
) -> Reply:
    sizes = [Size(*open_image(path).size) for path in images]
    refuse_faulty(model, progress)
    static = static or (model.target.device == Device.NPU and not model.target.genai)
    _refuse_unrunnable(model, static, trust_remote_code)
    _refuse_placeholders(model, text)
    with _settings_explained(model):
        load = graph_load(model, static=True) if static else runtime_load(model, trust_remote_code=trust_remote_code)
        limit = model.prompt_limit
        layouts = _layouts(model, images, sizes)
    if load.hardware == Device.NPU:
        load = with_compile_cache(load, cache_folder("compiled") / KEPT_COMPILES)
    # Static graphs fit the images to their shapes, and so count the tokens themselves.
    question = Question(
        load, text, tuple(images), None if static else layouts, limit.tokens if limit else None, max_new_tokens
    )

    def relay(event: Step | str) -> None:
        if isinstance(event, str):
            on_text(event)
        else:
            progress(event)

    packages = packages_for(load, progress)
    log = new_log("run")
    progress(Step(f"Loading the model {_way(model, load)} on {load.device_text}"))
    try:
        answer = run_worker(answer_question, question, on_event=relay, log=log, packages=packages)
    except WorkerFailure as failure:
        detail = f": {gist(failure.detail)}" if failure.detail else ""
        fix = f"{fix_for(str(failure))} `vlmconvert validate` may name the cause. The log is {log}"
        raise VlmconvertError(f"The runtime {failure.what}{detail}.", fix) from failure
    if math.isnan(answer.score):
        raise VlmconvertError("The model's scores are NaN, so it has no answer.", "Run `vlmconvert explain RUN003`.")
    return Reply(answer, _summary(question, answer))


@contextlib.contextmanager
def _settings_explained(model: Model) -> Iterator[None]:
    """The quick rules do not read every setting that a run needs."""
    try:
        yield
    except UnusableValue as error:
        raise VlmconvertError(f"{error.file}: {error}. (FILE005)", RESTORE_VALUE) from error
    except Blocked as reason:
        message = f"{model.directory.name} cannot be run, because {reason}."
        raise VlmconvertError(message, "`vlmconvert validate` may name the cause.") from reason


def _way(model: Model, load: Load) -> str:
    if load.graphs is None:
        return "in GenAI" if model.target.genai else "in optimum-intel"
    dynamic = [submodel.name for submodel in model.submodels if submodel.name not in load.graphs.static_submodels]
    return f"as static graphs, but for {listed(dynamic)}," if dynamic else "as static graphs"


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


def refuse_faulty(model: Model, progress: Progress = silent) -> None:
    errors = examine(model, _QUICK_RULES, Options(progress=progress)).errors
    if errors:
        first = errors[0]
        raise VlmconvertError(f"{first.file or model.directory.name}: {first.message} ({first.rule})", first.fix)


def _refuse_unrunnable(model: Model, static: bool, trust_remote_code: bool) -> None:
    if static and not has_static_graphs(model.directory):
        raise UsageError(
            f"{model.directory.name} has no static graphs.", "Build it with `static: true` for its submodels."
        )
    if model.family.remote_code and not (static or model.target.genai or trust_remote_code):
        raise UsageError(
            f"optimum-intel runs {model.family.title} with Python code from its directory.",
            "Read that code and pass --trust-remote-code, or use --runtime genai, which runs none.",
        )
    if model.target.device == Device.GPU and not is_present(Device.GPU):
        raise UsageError("OpenVINO finds no GPU on this machine.", "Install Intel's GPU driver, or pass --device cpu.")


def _refuse_placeholders(model: Model, text: str) -> None:
    if reserved := reserved_in(text, model.family):
        raise UsageError(
            f"The prompt holds {reserved}, which the model reads as the place of an image.",
            "Leave it out. Each --image gets its place by itself.",
        )


def _layouts(model: Model, images: Sequence[Path], sizes: list[Size]) -> tuple[ImageLayout, ...] | None:
    imaging = model.family.imaging
    layouts = []
    if imaging is None or imaging.layout is None:
        return None
    for index, (path, size) in enumerate(zip(images, sizes, strict=True)):
        try:
            layouts.append(imaging.layout(model.settings, size, index))
        except ValueError as reason:
            raise UsageError(f"{model.family.title} refuses {path}: {reason}.", "Pad or crop the image.") from reason
    return tuple(layouts)
