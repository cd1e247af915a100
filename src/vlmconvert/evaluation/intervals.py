"""How far a figure can be trusted."""

import math
import random
import statistics
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

_Z = statistics.NormalDist().inv_cdf(0.975)
_RESAMPLES = 1000


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def mean_score(scores: Sequence[float]) -> Estimate:
    """With Wilson's 95% interval. For scores between 0 and 1 that is wider than it need be, and never empty."""
    count = len(scores)
    mean = statistics.fmean(scores)
    centre = (count * mean + _Z**2 / 2) / (count + _Z**2)
    reach = _Z * math.sqrt(count * mean * (1 - mean) + _Z**2 / 4) / (count + _Z**2)
    return Estimate(mean, max(0.0, min(mean, centre - reach)), min(1.0, max(mean, centre + reach)))


def difference(scores: Sequence[float], baseline: Sequence[float]) -> Estimate:
    """On the same samples, with Bonett and Price's 95% interval, which adds one win and one loss."""
    gains = [score - other for score, other in zip(scores, baseline, strict=True)]
    padded = [*gains, 1.0, -1.0]
    centre = statistics.fmean(padded)
    reach = _Z * statistics.pstdev(padded) / math.sqrt(len(padded))
    return Estimate(statistics.fmean(gains), max(-1.0, centre - reach), min(1.0, centre + reach))


def spread(measured: Iterable[float | None]) -> Estimate | None:
    """The median, with the 10th and the 90th percentile."""
    values = [value for value in measured if value is not None]
    if not values:
        return None
    deciles = statistics.quantiles(values, n=10, method="inclusive") if len(values) > 1 else values
    return Estimate(statistics.median(values), deciles[0], deciles[-1])


def resampled(figure: Callable[[Sequence[int]], float], count: int, imagined: int) -> Estimate:
    """A figure of the first `count` samples. The 95% interval of a seeded bootstrap also draws those after them."""
    chance = random.Random(0)
    numbers = range(count + imagined)
    figures = sorted(figure(chance.choices(numbers, k=len(numbers))) for _ in range(_RESAMPLES))
    beyond = _RESAMPLES // 40
    value = figure(range(count))
    return Estimate(value, min(value, figures[beyond]), max(value, figures[-1 - beyond]))
