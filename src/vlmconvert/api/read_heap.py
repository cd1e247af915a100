"""`run --samples`: answer about each page of a heap with one loaded model."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from vlmconvert.api.answers_file import AnswersFile, answers_file, mark_of
from vlmconvert.core.errors import UsageError
from vlmconvert.core.hashes import sha256_of
from vlmconvert.core.progress import Progress, Step
from vlmconvert.core.wording import counted
from vlmconvert.families import Size
from vlmconvert.modeldir.directory import Blocked
from vlmconvert.modeldir.files import is_model_file
from vlmconvert.modeldir.model import Model
from vlmconvert.runtime.conversation import RuntimeFailed, hold_conversation
from vlmconvert.runtime.conversation_job import Replied
from vlmconvert.runtime.questions import Attachment, Question, question_for, refuse_placeholders
from vlmconvert.runtime.sessions import Answer, Load
from vlmconvert.samples.heap import Heap, Page
from vlmconvert.samples.tables import Reading

_FAILURES_IN_A_ROW = 3
"""Then the model is at fault, and not the pages."""


@dataclass(frozen=True)
class HeapResult:
    pages: int
    resumed: int
    errors: int
    cut: int

    def summary(self, output: Path) -> str:
        sentences = {
            f"{output} has a line for each of {counted(self.pages, 'page')}.": True,
            f"{self.resumed:,} were there from an earlier run.": self.resumed,
            f"{self.errors:,} could not be read, and their `error` says why.": self.errors,
            f"{self.cut:,} were cut at --max-new-tokens or by the KV cache, and their `finished` is false.": self.cut,
        }
        return " ".join(filter(sentences.get, sentences))


def read_heap(
    model: Model, load: Load, samples: Path, output: Path, reading: Reading, max_new_tokens: int, progress: Progress
) -> HeapResult:
    refuse_placeholders(model, reading.prompt or "")
    heap = Heap(samples, reading, partial(_seen_as, model), output)
    progress(Step("Counting the pages"))
    ids = [page.id for page in heap.pages(lambda note: progress(Step(f"Note: {note}")))]
    total = len(ids)
    if not total:
        raise UsageError(f"{samples} has no image, PDF or table of samples.", "Name a folder or a file with some.")
    directory = model.directory
    run = {
        "model": mark_of([sha256_of(directory.path / file) for file in sorted(directory.sizes) if is_model_file(file)]),
        "prompt": mark_of(reading.prompt, load.prompter.system),
        "schema or length": mark_of(load.json_schema, max_new_tokens),
    }
    with answers_file(output, run) as answers:
        resumed = sum(id in answers.done for id in ids)
        if resumed < total:
            left = (page for page in heap.pages(lambda _: None) if page.id not in answers.done)
            _Reader(model, load, answers, max_new_tokens, progress, resumed, total).read(left)
    return HeapResult(total, resumed, answers.errors, answers.cut)


def _seen_as(model: Model, size: Size) -> Size | None:
    with contextlib.suppress(Blocked, ValueError):
        return model.layout(size).pixels
    return None


class _Reader:
    def __init__(
        self, model: Model, load: Load, answers: AnswersFile, tokens: int, progress: Progress, done: int, total: int
    ) -> None:
        self._ask = partial(question_for, model, load, max_new_tokens=tokens)
        self._hold = partial(hold_conversation, model, load, progress=progress)
        self._answers = answers
        self._progress = progress
        self._done = done
        self._total = total
        self._asked: Page | None = None
        self._failed: list[tuple[Page, UsageError]] = []

    def read(self, pages: Iterator[Page]) -> None:
        """After a page on which the runtime fails, it is started again."""
        while True:
            try:
                self._hold(self._questions(pages), self._take)
                break
            except RuntimeFailed as failure:
                if self._asked is None or failure.is_the_machines or len(self._failed) + 1 == _FAILURES_IN_A_ROW:
                    raise
                self._failed.append((self._asked, UsageError(failure.message, failure.fix)))
                self._asked = None
        self._write_failed()

    def _questions(self, pages: Iterator[Page]) -> Iterator[Question]:
        for page in pages:
            self._progress(Step("Reading", self._done, self._total, "pages"))
            try:
                images = [Attachment(Path(page.name), image) for image in page.open_images()]
                question = self._ask(page.prompt, images, context=page.context)
            except UsageError as refusal:
                self._write(page, refusal)
                continue
            self._asked = page
            yield question

    def _take(self, reply: Replied) -> None:
        assert self._asked
        self._write_failed()
        self._write(self._asked, reply.answer)
        self._asked = None

    def _write_failed(self) -> None:
        """Only once the model has shown that it works, so that a later run tries them again if it does not."""
        while self._failed:
            self._write(*self._failed.pop(0))

    def _write(self, page: Page, answer: Answer | UsageError) -> None:
        line: dict[str, object] = {"name": page.name, "page": page.number, "prompt": page.prompt}
        if isinstance(answer, UsageError):
            line |= {"answer": None, "finished": False, "error": f"{answer.message} {answer.fix}".strip()}
        else:
            line |= {"answer": answer.text.strip(), "finished": answer.finished, "error": None}
        self._answers.add(line | {"id": page.id})
        self._done += 1
