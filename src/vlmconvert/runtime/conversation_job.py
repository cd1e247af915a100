"""Load a directory once, and answer each question that the parent hands over."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from vlmconvert.core.errors import UsageError, VlmconvertError
from vlmconvert.core.worker_messages import Emit
from vlmconvert.modeldir.prompts import NO_CONTEXT, Codec, Context
from vlmconvert.runtime.generation_jobs import open_session
from vlmconvert.runtime.questions import Question
from vlmconvert.runtime.sessions import Answer, Load, Session, Unsupported


@dataclass(frozen=True)
class Conversation:
    load: Load
    streams: bool
    at_once: int = 1


@dataclass(frozen=True)
class Replied:
    question: Question
    answer: Answer | UsageError
    """An error if the model does not take the question. The conversation is then as it was."""
    load_seconds: float


def converse(request: Conversation, emit: Emit[Replied | str]) -> None:
    """Each text that it emits is the next piece of an answer."""
    load = request.load
    session = open_session(load)
    _refuse_dropped_system(load, session, NO_CONTEXT)
    history = 0
    while question := emit.next_input():
        if not question.continues:
            session.forget(question.context)
            history = 0
        asked = replace(question, images=())  # the parent keeps every reply, and needs no pixels back
        try:
            _refuse_dropped_system(load, session, question.context)
            length = checked_length(load, session.codec, question, history)
            answer = _say(load, session, question, emit if request.streams else None)
        except UsageError as refusal:
            emit(Replied(asked, refusal, session.load_seconds))
            continue
        history = length + len(answer.tokens)
        emit(Replied(asked, answer, session.load_seconds))


def _refuse_dropped_system(load: Load, session: Session, context: Context) -> None:
    prompter = load.prompter
    system = prompter.system or context.system
    if not system:
        return
    prompt = ""
    with contextlib.suppress(Exception):  # a template may raise whatever it likes
        prompt = session.codec.render(prompter.asking("", 0, Context(system)))
    if system.strip() not in prompt:
        raise UsageError("The model's chat template takes no system message.", "Put that text into the prompt.")


def checked_length(load: Load, codec: Codec, question: Question, history: int = 0) -> int:
    """After the first turn it is a little too high, since the template's own text counts again."""
    if question.layouts is None or not question.limit:
        return 0
    prompter = replace(load.prompter, system=None) if history else load.prompter
    messages = prompter.asking(question.text, len(question.layouts), question.context)
    length = history + len(prompter.conversation_tokens(codec, messages, question.layouts))
    if length <= question.limit:
        return length
    if history:
        message = f"The conversation would take about {length:,} tokens, and the limit is {question.limit:,}."
        raise UsageError(message, "Start a new one with /new.")
    rows = sum(layout.rows for layout in question.layouts)
    raise UsageError(
        f"The prompt takes {length:,} tokens, {rows:,} of them for images, and the limit is {question.limit:,}.",
        "Use smaller or fewer images or a shorter text, or build with a larger prompt.max_prompt_len.",
    )


def _say(load: Load, session: Session, question: Question, on_text: Callable[[str], None] | None) -> Answer:
    images = [load.scaled(image.pixels) for image in question.images]
    try:
        session.constrain(question.json_schema)
        answer = session.say(question.text, images, question.max_new_tokens, on_text)
    except Unsupported as reason:
        raise UsageError(f"{reason}.", "Give other images or a shorter text.") from reason
    if math.isnan(answer.score):
        raise VlmconvertError("The model's scores are NaN, so it has no answer.", "Run `vlmconvert explain RUN003`.")
    return answer
