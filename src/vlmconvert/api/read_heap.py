"""`run --samples`: answer about each page of a heap with one loaded model."""

import contextlib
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
from vlmconvert.runtime.asking import Asking
from vlmconvert.runtime.batch_size import batch_size
from vlmconvert.runtime.conversation import RuntimeFailed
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
    model: Model,
    load: Load,
    samples: Path,
    output: Path,
    reading: Reading,
    max_new_tokens: int,
    at_once: int | None,
    progress: Progress,
) -> HeapResult:
    refuse_placeholders(model, reading.prompt or "")
    heap = Heap(samples, reading, partial(_seen_as, model), output)
    progress(Step("Counting the pages"))
    contexts = {page.id: bool(page.context) for page in heap.pages(lambda note: progress(Step(f"Note: {note}")))}
    total = len(contexts)
    if not total:
        raise UsageError(f"{samples} has no image, PDF or table of samples.", "Name a folder or a file with some.")
    at_once = batch_size(model, load, at_once, max_new_tokens, has_contexts=any(contexts.values()))
    directory = model.directory
    run = {
        "model": mark_of([sha256_of(directory.path / file) for file in sorted(directory.sizes) if is_model_file(file)]),
        "prompt": mark_of(reading.prompt, load.prompter.system),
        "schema or length": mark_of(load.json_schema, max_new_tokens),
    }
    with answers_file(output, run) as answers:
        resumed = len(contexts.keys() & answers.done)
        if resumed < total:
            left = (page for page in heap.pages(lambda _: None) if page.id not in answers.done)
            lines = _Lines(answers, progress, resumed, total)

            def question(page: Page) -> Question:
                lines.report()
                images = [Attachment(Path(page.name), image) for image in page.open_images()]
                return question_for(model, load, page.prompt, images, max_new_tokens, page.context)

            Asking(model, load, question, lines.take, lines.take_failure, progress).run(left, at_once)
            lines.write_held()
    return HeapResult(total, resumed, answers.errors, answers.cut)


def _seen_as(model: Model, size: Size) -> Size | None:
    with contextlib.suppress(Blocked, ValueError):
        return model.layout(size).pixels
    return None


class _Lines:
    def __init__(self, answers: AnswersFile, progress: Progress, done: int, total: int) -> None:
        self._answers = answers
        self._progress = progress
        self._done = done
        self._total = total
        self._held: list[tuple[Page, Answer | UsageError]] = []
        self._failures = 0

    def report(self) -> None:
        self._progress(Step("Reading", self._done, self._total, "pages"))

    def take(self, page: Page, answer: Answer | UsageError) -> None:
        self._held.append((page, answer))
        if isinstance(answer, Answer) or not self._failures:
            self.write_held()

    def take_failure(self, page: Page, failure: RuntimeFailed) -> None:
        """Its line waits until the model has shown that it works, so that a later run tries it again if it does not."""
        self._held.append((page, UsageError(failure.message, failure.fix)))
        self._failures += 1
        if self._failures == _FAILURES_IN_A_ROW:
            raise failure

    def write_held(self) -> None:
        self._failures = 0
        while self._held:
            self._write(*self._held.pop(0))

    def _write(self, page: Page, answer: Answer | UsageError) -> None:
        line: dict[str, object] = {"name": page.name, "page": page.number, "prompt": page.prompt}
        if isinstance(answer, UsageError):
            line |= {"answer": None, "finished": False, "error": f"{answer.message} {answer.fix}".strip()}
        else:
            line |= {"answer": answer.text.strip(), "finished": answer.finished, "error": None}
        self._answers.add(line | {"id": page.id})
        self._done += 1
        self.report()
