"""Put questions to a model directory and stream the answers."""

import contextlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

from vlmconvert.core.errors import UsageError, VlmconvertError
from vlmconvert.core.progress import Progress, silent
from vlmconvert.families import UnusableValue
from vlmconvert.kinds import Device
from vlmconvert.modeldir.directory import Blocked
from vlmconvert.modeldir.model import Model
from vlmconvert.modeldir.static_set import has_static_graphs
from vlmconvert.runtime.devices import gpus_text, is_present
from vlmconvert.runtime.json_schema import refuse_without_genai
from vlmconvert.runtime.questions import Question, application_load, needs_static_graphs, refuse_placeholders
from vlmconvert.runtime.sessions import Answer, Load
from vlmconvert.validators.advice import RESTORE_VALUE
from vlmconvert.validators.engine import chosen_codes, examine
from vlmconvert.validators.options import Options

# The rules that cost no worker and no hashing.
_QUICK_RULES = chosen_codes(
    ["FILE", "RT001", "PARAM", "SHAPE", "STATIC", "SET005", "PATH002", "PATH003"], ignore=["FILE010", "FILE012"]
)
_ANSWERS_WRONGLY = chosen_codes(["SHAPE009", "PATH002", "PATH003"])
"""The faults with which a model still runs."""


def checked_load(
    model: Model,
    *,
    static: bool,
    trust_remote_code: bool,
    system: str | None = None,
    json_schema: str | None = None,
    progress: Progress = silent,
) -> Load:
    """Refuse what cannot run before anything is loaded."""
    refuse_faulty(model, progress, _QUICK_RULES - _ANSWERS_WRONGLY)
    static = static or needs_static_graphs(model)
    _refuse_unrunnable(model, static, trust_remote_code)
    refuse_without_genai(json_schema, is_genai=model.target.genai and not static)
    refuse_placeholders(model, system or "", "The system message")
    with settings_explained(model):
        load = application_load(model, static=static, trust_remote_code=trust_remote_code, system=system)
    return replace(load, json_schema=json_schema)


def refuse_conversation(model: Model, load: Load) -> None:
    """For a chat or a system message."""
    if model.family.remote_code and not (load.graphs or model.target.genai):
        raise UsageError(f"optimum-intel prepares only one message for {model.family.title}.", "Pass --runtime genai.")


@contextlib.contextmanager
def settings_explained(model: Model, done: str = "run") -> Iterator[None]:
    """The quick rules do not read every setting that a run needs."""
    try:
        yield
    except UnusableValue as error:
        raise VlmconvertError(f"{error.file}: {error}. (FILE005)", RESTORE_VALUE) from error
    except Blocked as reason:
        message = f"{model.directory.name} cannot be {done}, because {reason}."
        raise VlmconvertError(message, "`vlmconvert validate` may name the cause.") from reason


@dataclass(frozen=True)
class Reply:
    question: Question
    answer: Answer
    load: Load
    load_seconds: float

    @property
    def image_tokens(self) -> int:
        return self.answer.image_rows or sum(layout.rows for layout in self.question.layouts or ())

    @property
    def summary(self) -> str:
        """How the tokens were spent, and whether the answer was cut."""
        question = self.question
        answer = self.answer
        spent = f"{answer.prompt_tokens:,}"
        if (rows := self.image_tokens) and not question.continues:
            spent = f"{rows:,} for images + {answer.prompt_tokens - rows:,} for the template and the text = {spent}"
        limit = f" of {question.limit:,}" if question.limit else ""
        summary = f"Prompt tokens: {spent}{limit}. Answer tokens: {len(answer.tokens):,}. Speed: {answer.timing}."
        if answer.finished:
            return summary
        if len(answer.tokens) >= question.max_new_tokens:
            return f"{summary}\nThe answer was cut at --max-new-tokens."
        return f"{summary}\nThe answer was cut because the static KV cache is full. Raise prompt.min_response_len."

    def to_dict(self) -> dict[str, Any]:
        answer = self.answer
        assert answer.timing
        return {
            "answer": answer.text.strip(),
            "finished": answer.finished,
            "prompt_tokens": answer.prompt_tokens,
            "image_tokens": self.image_tokens,
            "answer_tokens": len(answer.tokens),
            "hardware": self.load.hardware.value,
            "load_seconds": self.load_seconds,
            **asdict(answer.timing),
        }


def refuse_wrong_answers(model: Model) -> None:
    """`evaluate` does not, since what such a fault costs is a true result."""
    refuse_faulty(model, codes=_ANSWERS_WRONGLY)


def refuse_faulty(model: Model, progress: Progress = silent, codes: set[str] = _QUICK_RULES) -> None:
    errors = examine(model, codes, Options(progress=progress)).errors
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
    if model.target.device == Device.GPU and not is_present(model.target.device_word):
        found = f" Here {gpus}." if (gpus := gpus_text()) else ""
        raise UsageError(
            f"OpenVINO finds no {model.target.hardware_name} on this machine.{found}",
            "Install Intel's GPU driver, or name another device, such as --device cpu.",
        )
