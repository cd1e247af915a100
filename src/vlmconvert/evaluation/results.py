"""What `evaluate` found: each model's score and speed on the user's samples."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from vlmconvert.evaluation.answering import Answers
from vlmconvert.evaluation.intervals import Estimate, difference, mean_score, spread
from vlmconvert.evaluation.metrics import Metric, exact
from vlmconvert.evaluation.said import Said
from vlmconvert.samples.sample import Sample

Interval = tuple[float, float]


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

    @property
    def ok(self) -> bool:
        """Whether every model ran."""
        return not any(result.error for result in self.rows)

    @property
    def rows(self) -> tuple[Result, ...]:
        """The source first."""
        return (self.source, *self.results) if self.source else self.results

    def to_dict(self) -> dict[str, Any]:
        return {"ok": self.ok, **asdict(self)}


def _fields(name: str, suffix: str, estimate: Estimate | None) -> dict[str, Any]:
    return {name: estimate.value, f"{name}_{suffix}": (estimate.low, estimate.high)} if estimate else {}


def _sample_result(sample: Sample, said: Said, metric: Metric) -> SampleResult:
    score = None
    if sample.answers:
        score = 0.0 if said.refusal else metric.score(said.text, sample.answers)
    return SampleResult(sample.name, sample.prompt, sample.answers, said.text, score, said.finished, said.refusal)


def _scores(answers: Sequence[SampleResult]) -> list[float]:
    return [answer.score for answer in answers if answer.score is not None]


def scored(result: Result, answers: Answers, samples: Sequence[Sample], metric: Metric) -> Result:
    each = tuple(_sample_result(sample, said, metric) for sample, said in zip(samples, answers.said, strict=True))
    scores = _scores(each)
    figures = _fields("score", "interval", mean_score(scores) if scores else None)
    for name in ("first_token_ms", "image_ms", "tokens_per_second"):
        figures |= _fields(name, "spread", spread(getattr(said, name) for said in answers.said))
    return replace(
        result,
        samples=len(each),
        scored=len(scores),
        load_seconds=answers.load_seconds,
        peak_memory=answers.peak_memory,
        answers=each,
        **figures,
    )


def is_same(answer: SampleResult, other: SampleResult) -> bool:
    return not (answer.refusal or other.refusal) and bool(exact(answer.answer, other.answer))


def compared(result: Result, baseline: Result) -> Result:
    if result is baseline or result.error:
        return result
    same = sum(map(is_same, result.answers, baseline.answers)) / result.samples
    gain = difference(_scores(result.answers), _scores(baseline.answers)) if result.scored else None
    return replace(result, same_answers=same, **_fields("difference", "interval", gain))
