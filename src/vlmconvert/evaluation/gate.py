"""Hold an evaluation to a floor, and to an earlier one on the same samples."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vlmconvert.core.errors import UsageError
from vlmconvert.core.textfiles import read_json_object
from vlmconvert.core.wording import counted
from vlmconvert.evaluation.results import Evaluation, Result, SampleResult, described, worst_first
from vlmconvert.samples.sample import Sample

_NAMED = 5
_ROUNDING = 1e-9
_MAKE_ONE = "Save one with `vlmconvert evaluate ... --format json > RESULT.json`."

Asked = tuple[str, tuple[str, ...]]
"""A sample's identity and its accepted answers."""


@dataclass(frozen=True)
class Earlier:
    score: float
    by_sample: dict[Asked, float]


@dataclass(frozen=True)
class Gate:
    min_score: float | None = None
    max_drop: float | None = None
    earlier: dict[str, Earlier] | None = None
    """By the name of each model. Without it, a drop is from the source."""

    def failures(self, evaluation: Evaluation) -> Iterator[str]:
        for row in evaluation.results:
            if row.score is None:
                continue
            if self.min_score is not None and row.score < self.min_score - _ROUNDING:
                worst = _lines(list(map(described, worst_first(row.answers))))
                yield f"{row.directory} scores {row.score:.4f}, below --min-score {self.min_score:g}.{worst}"
            if self.earlier:
                yield from self._drop(row, self.earlier[row.directory], "the baseline")
            elif self.max_drop is not None and (source := evaluation.source) and source.score is not None:
                scores = {_asked(answer): answer.score for answer in source.answers if answer.score is not None}
                yield from self._drop(row, Earlier(source.score, scores), "the source")

    def _drop(self, row: Result, earlier: Earlier, name: str) -> Iterator[str]:
        assert row.score is not None
        allowed = self.max_drop or 0
        if earlier.score - row.score <= allowed + _ROUNDING:
            return
        changes = [(a.score - earlier.by_sample[_asked(a)], a) for a in row.answers if a.score is not None]
        worse = sorted((entry for entry in changes if entry[0] < 0), key=lambda entry: entry[0])
        better = sum(change > 0 for change, _ in changes)
        yield (
            f"{row.directory} scores {earlier.score - row.score:.4f} less than {name}, and --max-drop is {allowed:g}. "
            f"It is worse on {counted(len(worse), 'sample')} and better on {better:,}."
            + _lines([described(answer) for _, answer in worse])
        )


def _asked(answer: SampleResult) -> Asked:
    return answer.identity, answer.accepted


def _lines(lines: Sequence[str]) -> str:
    return "".join(f"\n  {line}" for line in lines[:_NAMED])


def read_baseline(path: Path, names: Sequence[str], samples: Sequence[Sample], metric: str) -> dict[str, Earlier]:
    """Each model is held to the result of its own name, or to the only one."""
    try:
        stored = read_json_object(path)
        rows = {row["directory"]: _earlier(row) for row in stored["results"] if row["score"] is not None}
        its_metric = stored["metric"]
    except OSError as error:
        raise UsageError(f"The baseline {path} cannot be read: {error.strerror}.", _MAKE_ONE) from error
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{path} is no result of this release's `evaluate`.", _MAKE_ONE) from error
    if its_metric != metric:
        raise UsageError(
            f"The baseline was scored by {its_metric}, and this run by {metric}.", "Use one metric for both."
        )
    asked = {(sample.identity, sample.answers) for sample in samples if sample.answers}
    for earlier in rows.values():
        if differing := asked ^ earlier.by_sample.keys():
            message = f"The baseline is from other samples: only one of the two has {len(differing):,} of them."
            raise UsageError(message, "Use the same samples, answers, --prompt and --limit, or make a new baseline.")
    if len(rows) == 1:
        return dict.fromkeys(names, *rows.values())
    if unknown := [name for name in names if name not in rows]:
        message = f"The baseline has the scores of {counted(len(rows), 'model')}, and none is called {unknown[0]}."
        raise UsageError(message, "Make a baseline of one model.")
    return rows


def _earlier(row: dict[str, Any]) -> Earlier:
    answers = (answer for answer in row["answers"] if answer["score"] is not None)
    return Earlier(float(row["score"]), {(a["identity"], tuple(a["accepted"])): float(a["score"]) for a in answers})
