"""Put a question for each of many items, and start the runtime again when it fails."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from vlmconvert.core.errors import UsageError
from vlmconvert.core.progress import Progress, Step
from vlmconvert.modeldir.model import Model
from vlmconvert.runtime.conversation import RuntimeFailed, hold_conversation
from vlmconvert.runtime.conversation_job import Replied
from vlmconvert.runtime.questions import Question
from vlmconvert.runtime.sessions import Answer, Load

T = TypeVar("T")


@dataclass
class Asking(Generic[T]):
    model: Model
    load: Load
    question_for: Callable[[T], Question]
    """Raises UsageError."""
    on_answer: Callable[[T, Answer | UsageError], None]
    """Is called in the order of the items."""
    on_failure: Callable[[T, RuntimeFailed], None]
    """For an item on which the runtime has failed. It raises if the model is at fault."""
    progress: Progress
    warm_up: Question | None = None
    load_seconds: float | None = field(default=None, init=False)
    _waiting: deque[tuple[T, UsageError | None]] = field(default_factory=deque, init=False)
    """The items that were put or refused, and have not been reported."""

    def run(self, items: Iterator[T], at_once: int = 1) -> int:
        """Return the peak memory."""
        while True:
            try:
                questions = self._questions(items)
                return hold_conversation(self.model, self.load, questions, self._take, self.progress, at_once=at_once)
            except RuntimeFailed as failure:
                unanswered = [item for item, _ in self._waiting]
                self._waiting.clear()
                if at_once > 1:  # any of them may be the cause, or all together
                    self.progress(Step(f"Note: {failure.message} The rest is asked one at a time."))
                    items = itertools.chain(unanswered, items)
                    at_once = 1
                elif unanswered and not failure.is_the_machines:
                    self.on_failure(unanswered[0], failure)
                else:
                    raise

    def _questions(self, items: Iterator[T]) -> Iterator[Question]:
        if self.warm_up:
            self.progress(Step("Warming up"))
            yield self.warm_up
        for item in items:
            try:
                question = self.question_for(item)
            except UsageError as refusal:
                self._waiting.append((item, refusal))
                self._report_refusals()
                continue
            self._waiting.append((item, None))
            yield question

    def _take(self, reply: Replied) -> None:
        self.load_seconds = reply.load_seconds
        if self._waiting:  # not so for the warm-up
            self.on_answer(self._waiting.popleft()[0], reply.answer)
            self._report_refusals()

    def _report_refusals(self) -> None:
        while self._waiting and (refusal := self._waiting[0][1]):
            self.on_answer(self._waiting.popleft()[0], refusal)
