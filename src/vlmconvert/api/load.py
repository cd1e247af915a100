"""`load`: a model that answers and streams as `run` does."""

import os
import queue
import threading
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from PIL.Image import Image

from vlmconvert.api.run import Reply, checked_load, refuse_conversation, refuse_wrong_answers, settings_explained
from vlmconvert.core.errors import UsageError
from vlmconvert.core.images import as_shown
from vlmconvert.core.paths import user_path
from vlmconvert.core.progress import Progress, silent
from vlmconvert.modeldir.directory import open_directory
from vlmconvert.modeldir.model import Model, model_for
from vlmconvert.runtime.conversation import hold_conversation
from vlmconvert.runtime.conversation_job import Replied
from vlmconvert.runtime.defaults import MAX_NEW_TOKENS
from vlmconvert.runtime.json_schema import Schema, read_schema
from vlmconvert.runtime.questions import Attachment, Question, attach, question_for
from vlmconvert.runtime.sessions import Load

Images = str | Path | Image | Iterable[str | Path | Image]
_Event = str | Replied | Exception | None
"""None says that the worker waits for a question."""


@dataclass(frozen=True)
class Answer:
    """The fields of `run --format json`."""

    answer: str
    finished: bool
    prompt_tokens: int
    image_tokens: int
    answer_tokens: int
    hardware: str
    load_seconds: float
    first_token_ms: float
    image_ms: float | None
    tokens_per_second: float | None

    def __str__(self) -> str:
        return self.answer


class LoadedModel:
    """It runs in a process of its own, until it is closed. Each question begins a new conversation."""

    def __init__(self, model: Model, load: Load, progress: Progress) -> None:
        self._model = model
        self._load = load
        self._questions: queue.Queue[Question | None] = queue.Queue()
        self._events: queue.Queue[_Event] = queue.Queue()
        self._is_ready = False
        self._failure: Exception | None = None
        self._turn = 0
        self._lock = threading.RLock()
        self.last: Answer | None = None
        """The latest whole answer, also of a stream."""
        arguments = model, load, self._questions, self._events, progress
        self._worker = threading.Thread(target=_converse, args=arguments, daemon=True)
        self._worker.start()
        self._end = weakref.finalize(self, self._questions.put, None)
        self._wait_until_ready()

    def answer(
        self,
        prompt: str,
        images: Images = (),
        *,
        max_new_tokens: int = MAX_NEW_TOKENS,
        json_schema: Schema | None = None,
    ) -> Answer:
        with self._lock:
            for _ in self.stream(prompt, images, max_new_tokens=max_new_tokens, json_schema=json_schema):
                pass
            assert self.last
            return self.last

    def stream(
        self,
        prompt: str,
        images: Images = (),
        *,
        max_new_tokens: int = MAX_NEW_TOKENS,
        json_schema: Schema | None = None,
    ) -> Iterator[str]:
        """The answer's pieces. The next question drops what has not been read of them."""
        if max_new_tokens < 1:
            raise UsageError(f"An answer may take {max_new_tokens} tokens.", "Give a positive number.")
        given = [images] if isinstance(images, str | os.PathLike | Image) else images
        load = replace(self._load, json_schema=read_schema(json_schema))
        with settings_explained(self._model):
            question = question_for(self._model, load, prompt, list(map(_attachment, given)), max_new_tokens)
        with self._lock:
            self._wait_until_ready()
            self._is_ready = False
            self._turn += 1
            self._questions.put(question)
            return self._pieces(self._turn)

    def _pieces(self, turn: int) -> Iterator[str]:
        has_begun = False
        while turn == self._turn and isinstance(event := self._next(), str):
            if text := event if has_begun else event.lstrip():
                has_begun = True
                yield text
        if turn != self._turn:
            raise UsageError("A later question has ended this stream.", "Read a stream to its end before the next.")
        assert isinstance(event, Replied)
        if isinstance(event.answer, UsageError):
            raise event.answer
        self.last = Answer(**Reply(event.question, event.answer, self._load, event.load_seconds).to_dict())

    def _next(self) -> _Event:
        event = self._failure or self._events.get()
        if isinstance(event, Exception):
            self._failure = event
            raise event
        return event

    def _wait_until_ready(self) -> None:
        while self._failure or not self._is_ready:
            self._is_ready = self._next() is None

    def close(self) -> None:
        self._failure = UsageError("The model is closed.", "Load it again.")
        self._end()
        self._worker.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _attachment(image: str | Path | Image) -> Attachment:
    return Attachment(Path("the image"), as_shown(image)) if isinstance(image, Image) else attach(user_path(image))


def _converse(
    model: Model, load: Load, questions: queue.Queue[Question | None], events: queue.Queue[_Event], progress: Progress
) -> None:
    def next_question() -> Question | None:
        events.put(None)
        return questions.get()

    try:
        hold_conversation(model, load, iter(next_question, None), events.put, progress, events.put)
    except Exception as error:
        events.put(error)


def load(
    directory: str | Path,
    *,
    system: str | None = None,
    device: str | None = None,
    runtime: str | None = None,
    max_prompt_len: int | None = None,
    static: bool = False,
    trust_remote_code: bool = False,
    progress: Progress = silent,
) -> LoadedModel:
    """Check a model directory or a Hub id as `run` does, and load it."""
    opened = open_directory(directory, with_weights=True, progress=progress)
    model = model_for(opened, device=device, runtime=runtime, max_prompt_len=max_prompt_len)
    checked = checked_load(model, static=static, trust_remote_code=trust_remote_code, system=system, progress=progress)
    refuse_wrong_answers(model)
    if system:
        refuse_conversation(model, checked)
    return LoadedModel(model, checked, progress)
