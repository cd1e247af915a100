"""Have a directory answer samples in its real runtime. Each answer is kept at once, so a run can be resumed."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from vlmconvert.core.errors import UsageError
from vlmconvert.core.progress import Progress, Step
from vlmconvert.core.textfiles import read_json_object
from vlmconvert.evaluation.said import Said, keep
from vlmconvert.modeldir.model import Model
from vlmconvert.runtime.conversation import RuntimeFailed, hold_conversation
from vlmconvert.runtime.conversation_job import Replied
from vlmconvert.runtime.questions import Attachment, Question, question_for
from vlmconvert.runtime.scenarios import ordinary_image
from vlmconvert.runtime.sessions import Load
from vlmconvert.samples.sample import Sample

_WARM_UP = "Describe it."
_WARM_UP_TOKENS = 4
_TOLERATED_FAILURES = 5
"""If the runtime fails on more samples, and on most, the model is at fault."""


@dataclass(frozen=True)
class Answers:
    said: tuple[Said, ...]
    load_seconds: float | None = None
    peak_memory: int | None = None
    resumed: int = 0


@dataclass(frozen=True)
class Answering:
    model: Model
    load: Load
    samples: Sequence[Sample]
    max_new_tokens: int
    journal: Path
    """A folder that belongs to this model, these settings and this machine."""
    stage: str
    progress: Progress

    def run(self) -> Answers:
        said = {number: kept for number in range(len(self.samples)) if (kept := Said.read(self._file(number)))}
        resumed = len(said)
        costs = self.journal / "costs.json"
        if resumed == len(self.samples):
            with contextlib.suppress(OSError, ValueError, TypeError):
                return Answers(tuple(said.values()), **read_json_object(costs), resumed=resumed)
        replies: list[Replied] = []
        peak = self._ask_the_rest(said, replies)
        ordered = tuple(said[number] for number in range(len(self.samples)))
        load_seconds = replies[-1].load_seconds if replies else None
        keep(costs, {"load_seconds": load_seconds, "peak_memory": peak})
        return Answers(ordered, load_seconds, peak, resumed)

    def _ask_the_rest(self, said: dict[int, Said], replies: list[Replied]) -> int:
        """Return the peak memory. A sample on which the runtime fails is noted, and the runtime is started again."""
        failures = 0
        while True:
            asked: list[int] = []
            try:
                questions = self._questions(said, replies, asked)
                return hold_conversation(self.model, self.load, questions, replies.append, self.progress)
            except RuntimeFailed as failure:
                failures += 1
                is_most = failures == len(self.samples) or failures > max(_TOLERATED_FAILURES, len(said) / 2)
                if not asked or is_most or failure.is_the_machines:
                    raise
                said[asked[-1]] = Said("", refusal=failure.message)  # not kept, so that a later run tries it again

    def _questions(self, said: dict[int, Said], replies: list[Replied], asked: list[int]) -> Iterator[Question]:
        """`replies` has grown by one whenever this goes on. `asked` gets the number of each sample as it is put."""
        self.progress(Step("Warming up"))
        with contextlib.suppress(UsageError):
            yield self._warm_up()
        for number, sample in enumerate(self.samples):
            if number in said:
                continue
            self.progress(Step(self.stage, len(said), len(self.samples), "samples"))
            images = list(map(Attachment, sample.images, sample.open_images()))
            try:
                question = question_for(
                    self.model, self.load, sample.prompt, images, self.max_new_tokens, sample.context
                )
                asked.append(number)
                yield question
                said[number] = _said(replies[-1])
            except UsageError as refusal:
                said[number] = Said("", refusal=refusal.message)
            said[number].keep(self._file(number))

    def _warm_up(self) -> Question:
        """With an image that no sample has, since GenAI would not read the same start of a prompt twice."""
        has_images = any(sample.images for sample in self.samples)
        images = [Attachment(Path(), ordinary_image())] if has_images else []
        return question_for(self.model, self.load, _WARM_UP, images, _WARM_UP_TOKENS)

    def _file(self, number: int) -> Path:
        return self.journal / f"{number}-{self.samples[number].identity}.json"


def _said(reply: Replied) -> Said:
    answer = reply.answer
    if isinstance(answer, UsageError):
        return Said("", refusal=answer.message)
    assert answer.timing
    return replace(Said(answer.text.strip(), answer.finished), **asdict(answer.timing))
