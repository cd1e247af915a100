"""Have a directory answer samples in its real runtime. Each answer is kept at once, so a run can be resumed."""

import contextlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from vlmconvert.core.errors import UsageError
from vlmconvert.core.progress import Progress, Step
from vlmconvert.core.textfiles import read_json_object
from vlmconvert.evaluation.said import Said, keep
from vlmconvert.modeldir.model import Model
from vlmconvert.runtime.asking import Asking
from vlmconvert.runtime.conversation import RuntimeFailed
from vlmconvert.runtime.questions import Attachment, Question, question_for
from vlmconvert.runtime.scenarios import ordinary_image
from vlmconvert.runtime.sessions import Answer, Load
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
        load_seconds, peak = self._ask_the_rest(said)
        keep(costs, {"load_seconds": load_seconds, "peak_memory": peak})
        return Answers(tuple(said[number] for number in range(len(self.samples))), load_seconds, peak, resumed)

    def _ask_the_rest(self, said: dict[int, Said]) -> tuple[float | None, int]:
        """Return the time to load, and the peak memory."""
        failed = []

        def question(number: int) -> Question:
            self.progress(Step(self.stage, len(said), len(self.samples), "samples"))
            sample = self.samples[number]
            images = list(map(Attachment, sample.images, sample.open_images()))
            return question_for(self.model, self.load, sample.prompt, images, self.max_new_tokens, sample.context)

        def take(number: int, answer: Answer | UsageError) -> None:
            said[number] = _said(answer)
            said[number].keep(self._file(number))

        def take_failure(number: int, failure: RuntimeFailed) -> None:
            failed.append(number)
            if len(failed) == len(self.samples) or len(failed) > max(_TOLERATED_FAILURES, len(said) / 2):
                raise failure
            said[number] = Said("", refusal=failure.message)  # not kept, so that a later run tries it again

        asking = Asking(self.model, self.load, question, take, take_failure, self.progress, self._warm_up())
        peak = asking.run(number for number in range(len(self.samples)) if number not in said)
        return asking.load_seconds, peak

    def _warm_up(self) -> Question | None:
        """With an image that no sample has, since GenAI would not read the same start of a prompt twice."""
        has_images = any(sample.images for sample in self.samples)
        images = [Attachment(Path(), ordinary_image())] if has_images else []
        with contextlib.suppress(UsageError):
            return question_for(self.model, self.load, _WARM_UP, images, _WARM_UP_TOKENS)
        return None

    def _file(self, number: int) -> Path:
        return self.journal / f"{number}-{self.samples[number].identity}.json"


def _said(answer: Answer | UsageError) -> Said:
    if isinstance(answer, UsageError):
        return Said("", refusal=answer.message)
    assert answer.timing
    return replace(Said(answer.text.strip(), answer.finished), **asdict(answer.timing))
