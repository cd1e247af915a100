"""Have a directory answer samples in its real runtime. Each answer is kept at once, so a run can be resumed."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from PIL import ImageOps

from vlmconvert.core.errors import UsageError
from vlmconvert.core.progress import Progress, Step
from vlmconvert.core.textfiles import read_json_object
from vlmconvert.evaluation.said import Said, keep
from vlmconvert.modeldir.model import Model
from vlmconvert.runtime.conversation import hold_conversation
from vlmconvert.runtime.conversation_job import Replied
from vlmconvert.runtime.questions import Attachment, Question, question_for
from vlmconvert.runtime.sessions import Load
from vlmconvert.samples.sample import Sample

_WARM_UP = "Describe it."
_WARM_UP_TOKENS = 4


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
        peak = hold_conversation(self.model, self.load, self._questions(said, replies), replies.append, self.progress)
        ordered = tuple(said[number] for number in range(len(self.samples)))
        load_seconds = replies[-1].load_seconds if replies else None
        keep(costs, {"load_seconds": load_seconds, "peak_memory": peak})
        return Answers(ordered, load_seconds, peak, resumed)

    def _questions(self, said: dict[int, Said], replies: list[Replied]) -> Iterator[Question]:
        """`replies` has grown by one whenever this goes on."""
        self.progress(Step("Warming up"))
        with contextlib.suppress(UsageError):
            yield self._warm_up()
        for number, sample in enumerate(self.samples):
            if number in said:
                continue
            self.progress(Step(self.stage, len(said), len(self.samples), "samples"))
            images = list(map(Attachment, sample.images, sample.open_images()))
            try:
                yield question_for(self.model, self.load, sample.prompt, images, self.max_new_tokens)
                said[number] = _said(replies[-1])
            except UsageError as refusal:
                said[number] = Said("", refusal=refusal.message)
            said[number].keep(self._file(number))

    def _warm_up(self) -> Question:
        """With an image that no sample has, since GenAI would not read the same start of a prompt twice."""
        images = []
        if sample := next((sample for sample in self.samples if sample.images), None):
            images.append(Attachment(sample.images[0], ImageOps.invert(sample.open_images()[0])))
        return question_for(self.model, self.load, _WARM_UP, images, _WARM_UP_TOKENS)

    def _file(self, number: int) -> Path:
        return self.journal / f"{number}-{self.samples[number].identity}.json"


def _said(reply: Replied) -> Said:
    answer = reply.answer
    if isinstance(answer, UsageError):
        return Said("", refusal=answer.message)
    assert answer.timing
    return replace(Said(answer.text.strip(), answer.finished), **asdict(answer.timing))
