"""What a reader of an evaluation must know beside its figures."""

import contextlib
from collections import Counter
from collections.abc import Iterator

from vlmconvert.core.wording import counted, listed
from vlmconvert.evaluation.answering import Answers
from vlmconvert.evaluation.results import Result
from vlmconvert.families import UnusableValue
from vlmconvert.modeldir.directory import Blocked
from vlmconvert.modeldir.model import Model
from vlmconvert.modeldir.token_budget import PHONE_PHOTO
from vlmconvert.runtime.sessions import Load
from vlmconvert.samples.sample import Sample


def on_run(name: str, load: Load, answers: Answers) -> Iterator[str]:
    if absent := load.stands_in_for:
        yield f"This machine has no {absent.plugin}, so the times of {name} say nothing about one."
    if answers.resumed:
        yield f"{name} was resumed, with {counted(answers.resumed, 'answer')} of an earlier run."


def on_answers(row: Result, setting: str = "--max-new-tokens") -> Iterator[str]:
    if cut := sum(not answer.finished for answer in row.answers):
        yield f"{counted(cut, 'answer')} of {row.directory} did not end within {setting} or the KV cache."
    refusals = Counter(answer.refusal for answer in row.answers if answer.refusal)
    if refusals:
        commonest = refusals.most_common(1)[0][0]
        yield f"{row.directory} could not take {counted(refusals.total(), 'sample')}, counted as wrong: {commonest}"


def on_images(models: list[Model], *, has_source: bool) -> Iterator[str]:
    sizes = {}
    for model in models:
        with contextlib.suppress(Blocked, UnusableValue):
            sizes[model.directory.name] = model.layout(PHONE_PHOTO).pixels
    if len(set(sizes.values())) > 1:
        each = listed(f"as {size} by {name}" for name, size in sizes.items())
        source = f" The source was given the image settings of {models[0].directory.name}." if has_source else ""
        yield f"A photo of {PHONE_PHOTO} is seen {each}.{source}"
    elif sizes:
        source = ", by the source too" if has_source else ""
        yield f"A photo of {PHONE_PHOTO} is seen as {next(iter(sizes.values()))}{source}."


def on_samples(samples: list[Sample]) -> Iterator[str]:
    unscored = sum(not sample.answers for sample in samples)
    if unscored == len(samples):
        yield "No sample has an accepted answer, so nothing is scored. A column `answer` gives them."
    elif unscored:
        yield f"Without an accepted answer, and so not scored: {counted(unscored, 'sample')}."
