"""How an answer is scored against the accepted ones, from 0 to 1."""

import math
import numbers
import re
import runpy
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal

from rapidfuzz.distance import Levenshtein

from vlmconvert.core.errors import UsageError, VlmconvertError
from vlmconvert.core.paths import user_path
from vlmconvert.core.wording import listed, shortened
from vlmconvert.samples.sample import Sample

Function = Callable[[str, list[str]], float]
CONTAINS = "contains"
NUMBER = "number"
_ANLS_THRESHOLD = 0.5
_TYPED = str.maketrans("‘’“”–−", "''\"\"--")
"""Spreadsheets and word processors put these in by themselves."""
_NUMBER = re.compile(r"(?:(?<![\w.,])[-−][$€£]?)?(?:\d+(?:[.,]\d+)*|(?<![\w.])\.\d+)")


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).translate(_TYPED).casefold().split())


def contains(answer: str, expected: str) -> float:
    """A number does not count inside a longer one: 4.50 is not in 14.50."""
    expected = _plain(expected)
    before = r"(?<!\d)(?<!\d[.,])" if expected[:1].isdigit() else ""
    after = r"(?![.,]?\d)" if expected[-1:].isdigit() else ""
    return float(bool(re.search(before + re.escape(expected) + after, _plain(answer))))


def exact(answer: str, expected: str) -> float:
    """Models end even one word with a full stop."""
    return float(_plain(answer).rstrip(".。") == _plain(expected).rstrip(".。"))


def anls(answer: str, expected: str) -> float:
    """As DocVQA defines it."""
    distance = Levenshtein.normalized_distance(*(" ".join(text.lower().split()) for text in (answer, expected)))
    return 1 - distance if distance < _ANLS_THRESHOLD else 0.0


def last_number(text: str) -> Decimal | None:
    """1,234.50 and 1.234,50 are the same number. A comma before three digits divides thousands."""
    found = _NUMBER.findall(unicodedata.normalize("NFKC", text))
    if not found:
        return None
    sign = -1 if found[-1][0] in "-−" else 1
    digits = found[-1].lstrip("-−$€£")
    if re.fullmatch(r"[1-9]\d{0,2}((,\d{3})+|(\.\d{3}){2,})", digits) or digits.isdigit():
        return sign * Decimal(re.sub("[.,]", "", digits))
    *whole, fraction = re.split("[.,]", digits)
    return sign * Decimal(f"{''.join(whole)}.{fraction}")


@dataclass(frozen=True)
class Metric:
    name: str = CONTAINS
    tolerance: Decimal = Decimal(0)
    is_relative: bool = False
    function: Function | None = None

    def __str__(self) -> str:
        if self.name != NUMBER or not self.tolerance:
            return self.name
        return f"{NUMBER} within {self.tolerance}{'%' * self.is_relative}"

    def score(self, answer: str, accepted: Sequence[str]) -> float:
        if self.function:
            return self._by_function(self.function, answer, accepted)
        one = self._is_near if self.name == NUMBER else _BUILT_IN[self.name]
        return max(one(answer, expected) for expected in accepted)

    def _is_near(self, answer: str, expected: str) -> float:
        said = last_number(answer)
        wanted = last_number(expected)
        if said is None or wanted is None:
            return 0.0
        allowed = abs(wanted) * self.tolerance / 100 if self.is_relative else self.tolerance
        return float(abs(said - wanted) <= allowed)

    def _by_function(self, function: Function, answer: str, accepted: Sequence[str]) -> float:
        fix = "It takes the answer and the list of accepted ones, and returns a number from 0 to 1."
        try:
            score = function(answer, list(accepted))
        except Exception as error:
            message = (
                f"The metric {self.name} failed on the answer {shortened(answer)!r}: {type(error).__name__}: {error}"
            )
            raise VlmconvertError(message, fix) from error
        value = float(score) if isinstance(score, numbers.Real | Decimal) or score in (True, False) else math.nan
        if not 0 <= value <= 1:
            raise VlmconvertError(f"The metric {self.name} returned {shortened(repr(score))}.", fix)
        return value

    def refuse_unfit(self, samples: Sequence[Sample]) -> None:
        """Before any model is loaded."""
        for sample in samples:
            for expected in sample.answers:
                if self.name == NUMBER and not self.function and last_number(expected) is None:
                    message = f"The answer {shortened(expected)!r} of {sample.name} holds no number."
                    raise UsageError(message, "Correct it, or choose another metric.")


_BUILT_IN = {CONTAINS: contains, "exact": exact, "anls": anls}
NAMES = (*_BUILT_IN, NUMBER)


def choose_metric(metric: str | Function | None, tolerance: str | float | None = None) -> Metric:
    """`metric` is a name, a function, or `FILE.py:FUNCTION`. `tolerance` is a number, or a percentage."""
    if metric is None:
        metric = CONTAINS if tolerance is None else NUMBER
    name = metric.strip().lower() if isinstance(metric, str) else None
    if tolerance is not None and name != NUMBER:
        raise UsageError(f"A tolerance is for the metric {NUMBER}.", "Choose that metric, or leave the tolerance out.")
    if not isinstance(metric, str):
        return Metric(getattr(metric, "__name__", "function"), function=metric)
    if name not in NAMES:
        return _from_file(metric)
    match = re.fullmatch(r"\s*(\d*[.,]?\d+(?:e-?\d{1,2})?)\s*(%?)\s*", str(tolerance or 0))
    if match is None:
        raise UsageError(f"{shortened(tolerance)!r} is not a tolerance.", "Write it as, say, 0.01 or 5%.")
    return Metric(name, Decimal(match[1].replace(",", ".")), bool(match[2]))


def _from_file(metric: str) -> Metric:
    file, _, name = metric.rpartition(":")
    if not file.endswith(".py"):
        raise UsageError(
            f"{shortened(metric)!r} is not a metric.", f"Choose {listed((*NAMES, 'FILE.py:FUNCTION'), 'or')}."
        )
    try:
        function = runpy.run_path(str(user_path(file))).get(name)
    except Exception as error:
        raise UsageError(f"{file} cannot be loaded: {type(error).__name__}: {error}", "Correct the file.") from error
    if not callable(function):
        raise UsageError(f"{file} has no function {shortened(name)!r}.", f"Define `{name}(answer, accepted)` there.")
    return Metric(name, function=function)
