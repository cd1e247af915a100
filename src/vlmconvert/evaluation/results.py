"""What `evaluate` found: each model's score and speed on the user's samples."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from rapidfuzz.distance import Prefix

from vlmconvert.core.markup import MARKUP, without_markup
from vlmconvert.core.wording import shortened
from vlmconvert.evaluation.answering import Answers
from vlmconvert.evaluation.error_rates import Edits, together
from vlmconvert.evaluation.intervals import Estimate, difference, mean_score, resampled, spread
from vlmconvert.evaluation.metrics import Metric, exact
from vlmconvert.evaluation.said import Said
from vlmconvert.samples.sample import Sample

Interval = tuple[float, float]
_BEFORE_A_DIFFERENCE = 30


@dataclass(frozen=True)
class SampleResult:
    name: str
    prompt: str
    accepted: tuple[str, ...]
    answer: str
    score: float | None
    """None without an accepted answer."""
    finished: bool
    refusal: str | None
    """Why the model could not take the sample, which then scores 0."""
    identity: str = ""
    """Of its prompt and its pixels."""
    edits: Edits | None = None
    """For `cer` and `wer`."""
    fields: dict[str, bool] = field(default_factory=dict)
    """For `json`, whether each is right."""


@dataclass(frozen=True)
class Result:
    """One model's. Each `_interval` is a 95% interval, and each `_spread` the 10th and 90th percentile of a median."""

    directory: str
    runtime: str = ""
    device: str = ""
    """In words, which say so if the CPU stood in."""
    size: int | None = None
    samples: int = 0
    scored: int = 0
    """The samples that have an accepted answer."""
    score: float | None = None
    score_interval: Interval | None = None
    difference: float | None = None
    """From the baseline's score."""
    difference_interval: Interval | None = None
    same_answers: float | None = None
    """The share of samples that it answers as the baseline does."""
    load_seconds: float | None = None
    first_token_ms: float | None = None
    first_token_ms_spread: Interval | None = None
    image_ms: float | None = None
    image_ms_spread: Interval | None = None
    tokens_per_second: float | None = None
    tokens_per_second_spread: Interval | None = None
    peak_memory: int | None = None
    error: str | None = None
    """Why it did not run."""
    answers: tuple[SampleResult, ...] = ()
    error_rate: float | None = None
    """For `cer` and `wer`: all edits over the length of all accepted answers."""
    failed_fields: dict[str, float] = field(default_factory=dict)
    """For `json`: the share of wrong answers for each field that has any, the worst first."""


@dataclass(frozen=True)
class Evaluation:
    results: tuple[Result, ...]
    source: Result | None
    baseline: str | None
    """The source, or else the first directory that ran."""
    metric: str | None
    """None if no sample has an accepted answer."""
    machine: str
    notes: tuple[str, ...]
    failures: tuple[str, ...] = ()
    """The gates that were missed."""

    @property
    def ok(self) -> bool:
        """Whether every model ran and no gate was missed."""
        return not self.failures and not any(result.error for result in self.rows)

    @property
    def rows(self) -> tuple[Result, ...]:
        """The source first."""
        return (self.source, *self.results) if self.source else self.results

    def to_dict(self) -> dict[str, Any]:
        return {"ok": self.ok, **asdict(self)}


def _fields(name: str, suffix: str, estimate: Estimate | None) -> dict[str, Any]:
    return {name: estimate.value, f"{name}_{suffix}": (estimate.low, estimate.high)} if estimate else {}


def _sample_result(sample: Sample, said: Said, metric: Metric) -> SampleResult:
    facts = sample.name, sample.prompt, sample.answers, said.text, None, said.finished, said.refusal, sample.identity
    result = SampleResult(*facts)
    if not sample.answers:
        return result
    if said.refusal and metric.function:
        return replace(result, score=0.0)
    judged = metric.judge(said.text, sample.answers, sample.choices)
    return replace(result, score=0.0 if said.refusal else judged.score, edits=judged.edits, fields=judged.fields)


def _scores(answers: Sequence[SampleResult]) -> list[float]:
    return [answer.score for answer in answers if answer.score is not None]


def _edits(answers: Sequence[SampleResult]) -> list[Edits]:
    return [answer.edits for answer in answers if answer.edits]


def _score_of(edits: list[Edits], numbers: Sequence[int]) -> float:
    return together(edits[number] for number in numbers).score


def _right_and_lost(edits: list[Edits]) -> list[Edits]:
    """Two imagined pages of the mean length, so that an interval does not rule out a loss that it has not met."""
    length = max(1, together(edits).length // len(edits))
    return [Edits(0, length), Edits(length, length)]


def _score(answers: Sequence[SampleResult]) -> Estimate:
    if not (edits := _edits(answers)):
        return mean_score(_scores(answers))
    imagined = _right_and_lost(edits)
    padded = edits + imagined
    return resampled(lambda numbers: _score_of(padded, numbers), len(edits), len(imagined))


def _gain(answers: Sequence[SampleResult], baseline: Sequence[SampleResult]) -> Estimate:
    if not (edits := _edits(answers)):
        return difference(_scores(answers), _scores(baseline))
    imagined = _right_and_lost(edits)
    ours = edits + imagined
    theirs = _edits(baseline) + imagined[::-1]
    return resampled(lambda numbers: _score_of(ours, numbers) - _score_of(theirs, numbers), len(edits), len(imagined))


def _failed_fields(answers: Sequence[SampleResult]) -> dict[str, float]:
    asked = Counter(name for answer in answers for name in answer.fields)
    wrong = Counter(name for answer in answers for name, is_right in answer.fields.items() if not is_right)
    return {name: count / asked[name] for name, count in wrong.most_common()}


def worst_first(answers: Sequence[SampleResult]) -> list[SampleResult]:
    """Those that are not quite right."""
    return sorted((answer for answer in answers if answer.score not in (None, 1)), key=lambda answer: answer.score or 0)


def described(answer: SampleResult) -> str:
    """In one line, from where the answer parts from the accepted one."""
    accepted = answer.accepted[0]
    text = answer.answer if MARKUP.search(accepted) else without_markup(answer.answer)
    text, accepted = (" ".join(each.split()) for each in (text, accepted))
    start = max(0, Prefix.similarity(text, accepted) - _BEFORE_A_DIFFERENCE)
    text, accepted = (shortened("..." * bool(start) + each[start:]) for each in (text, accepted))
    said = f"was refused: {answer.refusal}" if answer.refusal else f"said {text!r}"
    cut = "" if answer.finished else ", and was cut"
    return f"{answer.name} ({answer.score:.2f}) {said}{cut}; accepted: {accepted!r}"


def scored(result: Result, answers: Answers, samples: Sequence[Sample], metric: Metric) -> Result:
    each = tuple(_sample_result(sample, said, metric) for sample, said in zip(samples, answers.said, strict=True))
    scores = _scores(each)
    figures = _fields("score", "interval", _score(each) if scores else None)
    if edits := _edits(each):
        figures["error_rate"] = together(edits).rate
    for name in ("first_token_ms", "image_ms", "tokens_per_second"):
        figures |= _fields(name, "spread", spread(getattr(said, name) for said in answers.said))
    return replace(
        result,
        samples=len(each),
        scored=len(scores),
        load_seconds=answers.load_seconds,
        peak_memory=answers.peak_memory,
        answers=each,
        failed_fields=_failed_fields(each),
        **figures,
    )


def is_same(answer: SampleResult, other: SampleResult) -> bool:
    return not (answer.refusal or other.refusal) and bool(exact(answer.answer, other.answer))


def compared(result: Result, baseline: Result) -> Result:
    if result is baseline or result.error:
        return result
    same = sum(map(is_same, result.answers, baseline.answers)) / result.samples
    gain = _gain(result.answers, baseline.answers) if result.scored else None
    return replace(result, same_answers=same, **_fields("difference", "interval", gain))
