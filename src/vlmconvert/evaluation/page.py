"""An evaluation as an HTML page: score against size and speed, and the wrong answers beside their images."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from vlmconvert.core.images import thumbnail
from vlmconvert.core.pages import Axis, render_page
from vlmconvert.core.wording import byte_size
from vlmconvert.evaluation import result_text
from vlmconvert.evaluation.results import Evaluation, Result, is_same
from vlmconvert.samples.sample import Sample

MOST_SHOWN = 60
_IMAGE_EDGE = 640
_ACROSS = (44, 420)
_UP = (216, 14)


@dataclass(frozen=True)
class _Point:
    number: int
    x: float
    y: float
    interval: tuple[float, float]


@dataclass(frozen=True)
class _Plot:
    title: str
    x: Axis
    label: Callable[[float], str]
    points: list[_Point]


def _height(row: Result, evaluation: Evaluation) -> float:
    """Without scores, the share of answers that are the baseline's."""
    if evaluation.metric:
        return row.score or 0
    return 1 if row.same_answers is None else row.same_answers


def _plots(evaluation: Evaluation) -> Iterator[_Plot]:
    measures: dict[str, tuple[str, Callable[[float], str]]] = {
        "size": ("size", byte_size),
        "first_token_ms": ("first token", "{:,.0f} ms".format),
        "tokens_per_second": ("tokens/s", "{:.3g}".format),
    }
    for field, (title, label) in measures.items():
        points = []
        for number, row in enumerate(evaluation.rows, 1):
            if (value := getattr(row, field)) and not row.error:
                height = _height(row, evaluation)
                points.append(_Point(number, value, height, row.score_interval or (height, height)))
        if points:
            yield _Plot(title, Axis(0, 1.1 * max(point.x for point in points), *_ACROSS), label, points)


def _score_axis(plots: Sequence[_Plot]) -> Axis:
    """The fifths that hold every interval."""
    ends = [end for plot in plots for point in plot.points for end in point.interval] or [0, 1]
    low = min(math.floor(5 * min(ends)), 4)
    high = max(math.ceil(5 * max(ends)), low + 1)
    return Axis(low / 5, high / 5, *_UP)


def _to_show(rows: Sequence[Result]) -> list[int]:
    """The samples that a model gets wrong, or that models answer differently. Those on which they part come first."""
    ranks = {}
    for number, answers in enumerate(zip(*(row.answers for row in rows), strict=True)):
        scores = {answer.score for answer in answers}
        if scores == {None} and not all(is_same(answer, answers[0]) for answer in answers):
            ranks[number] = 1
        elif scores not in ({None}, {1}):
            ranks[number] = 0 if len(scores) > 1 else 2
    return sorted(ranks, key=ranks.__getitem__)


def write_evaluation_page(path: Path, evaluation: Evaluation, samples: Sequence[Sample], title: str) -> None:
    ran = [row for row in evaluation.rows if not row.error]
    numbers = _to_show(ran)
    plots = list(_plots(evaluation))
    shown = [
        (
            samples[number],
            [thumbnail(image, _IMAGE_EDGE) for image in samples[number].open_images()],
            [(row.directory, row.answers[number]) for row in ran],
        )
        for number in numbers[:MOST_SHOWN]
    ]
    values: dict[str, object] = {
        "title": title,
        "evaluation": evaluation,
        "conclusions": list(result_text.conclusions(evaluation)),
        "tables": result_text.tables(evaluation),
        "method": result_text.method(evaluation),
        "plots": plots,
        "y": _score_axis(plots),
        "shown": shown,
        "missed": len(numbers),
    }
    render_page(path, __package__, values)
