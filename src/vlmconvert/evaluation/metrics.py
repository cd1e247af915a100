"""How an answer is scored against the accepted ones, from 0 to 1."""

import math
import numbers
import re
import runpy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal

from rapidfuzz.distance import Levenshtein

from vlmconvert.core.errors import UsageError, VlmconvertError
from vlmconvert.core.markup import MARKUP, without_markup
from vlmconvert.core.paths import user_path
from vlmconvert.core.wording import listed, shortened
from vlmconvert.evaluation.error_rates import CER, WER, Edits, edits_between
from vlmconvert.evaluation.fields import day_first_fields, fields_in, judged_fields
from vlmconvert.evaluation.options import picked
from vlmconvert.evaluation.words import holds, normalized, numbers_of, parts_of
from vlmconvert.evaluation.written_numbers import Number
from vlmconvert.samples.sample import Sample

Function = Callable[[str, list[str]], float]
CONTAINS = "contains"
NUMBER = "number"
CHOICE = "choice"
JSON = "json"
_ANLS_THRESHOLD = 0.5
_END_OF_THOUGHTS = "</think>"


def _plain(text: str) -> str:
    return " ".join(normalized(text).split())


def contains(answer: str, expected: str) -> float:
    return float(holds(answer, expected))


def exact(answer: str, expected: str) -> float:
    """Models end even one word with a full stop."""
    return float(_plain(answer).rstrip(".。") == _plain(expected).rstrip(".。"))


def anls(answer: str, expected: str) -> float:
    """As DocVQA defines it."""
    distance = Levenshtein.normalized_distance(*(" ".join(text.lower().split()) for text in (answer, expected)))
    return 1 - distance if distance < _ANLS_THRESHOLD else 0.0


def last_number(text: str) -> Number | None:
    return next(reversed(numbers_of(text)), None)


@dataclass(frozen=True)
class Judgement:
    score: float
    edits: Edits | None = None
    fields: dict[str, bool] = field(default_factory=dict)


@dataclass(frozen=True)
class Metric:
    name: str = CONTAINS
    tolerance: Decimal = Decimal(0)
    is_relative: bool = False
    function: Function | None = None
    day_first: frozenset[str] = frozenset()
    """The fields whose dates have the day before the month."""

    def __str__(self) -> str:
        if self.name != NUMBER or not self.tolerance:
            return self.name
        return f"{NUMBER} within {self.tolerance}{'%' * self.is_relative}"

    def score(self, answer: str, accepted: Sequence[str]) -> float:
        return self.judge(answer, accepted).score

    def judge(self, answer: str, accepted: Sequence[str], choices: Sequence[str] = ()) -> Judgement:
        """By the accepted answer that suits it best."""
        if self.function:
            return Judgement(self._by_function(self.function, answer, accepted))
        conclusion = answer.rpartition(_END_OF_THOUGHTS)[2]
        unmarked = conclusion if self.name == JSON else without_markup(conclusion)
        each = (self._against(answer if MARKUP.search(one) else unmarked, one, choices) for one in accepted)
        return max(each, key=lambda judgement: judgement.score)

    def _against(self, answer: str, expected: str, choices: Sequence[str]) -> Judgement:
        if self.name in (CER, WER):
            edits = edits_between(expected, answer, self.name)
            return Judgement(edits.score, edits)
        if self.name == JSON:
            fields = judged_fields(answer, expected, self.day_first)
            return Judgement(sum(fields.values()) / max(1, len(fields)), fields=fields)
        if self.name == CHOICE:
            letter = picked(answer.strip(), choices)
            return Judgement(float(letter is not None and letter == picked(expected, choices)))
        return Judgement((self._is_near if self.name == NUMBER else _BUILT_IN[self.name])(answer, expected))

    def fitted_to(self, samples: Sequence[Sample]) -> "Metric":
        """With what only all accepted answers together can tell."""
        accepted = (fields_in(answer) or {} for sample in samples for answer in sample.answers)
        return replace(self, day_first=day_first_fields(accepted)) if self.name == JSON and not self.function else self

    def _is_near(self, answer: str, expected: str) -> float:
        said = last_number(answer)
        wanted = last_number(expected)
        if said is None or wanted is None or wanted.value is None:
            return 0.0
        allowed = abs(wanted.value) * self.tolerance / 100 if self.is_relative else self.tolerance
        return float(said.is_near(wanted, allowed))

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
        if self.function:
            return
        _refuse_other_kinds(self.name, samples)
        if self.name not in (CONTAINS, NUMBER):
            return
        amounts = {}
        for sample in samples:
            for expected in sample.answers:
                subject = f"The answer {shortened(expected)!r} of {sample.name}"
                if self.name == NUMBER:
                    _refuse_unless_one_number(expected, subject)
                if (number := last_number(expected)) and (self.name == NUMBER or parts_of(expected) == [number]):
                    amounts[subject] = number
        _refuse_unclear_separator(amounts)


def _refuse_other_kinds(metric: str, samples: Sequence[Sample]) -> None:
    for sample, expected in ((each, answer) for each in samples for answer in each.answers):
        subject = f"The answer {shortened(expected)!r} of {sample.name}"
        if metric == JSON and not fields_in(expected):
            raise UsageError(f"{subject} is no JSON object with fields.", "Correct it, or choose another metric.")
        if metric == CHOICE and not picked(expected, sample.choices):
            raise UsageError(f"{subject} names no option.", "Give the option's letter, or choose another metric.")


def _refuse_unless_one_number(expected: str, subject: str) -> None:
    found = [number.text for number in numbers_of(expected)]
    if not found:
        fix = f"Correct it, or choose another metric. {CONTAINS} takes a date, a version or an id with leading zeros."
        raise UsageError(f"{subject} holds no number.", fix)
    if len(found) > 1:
        fix = "Keep only the one that counts, give each right one as an answer of its own, or choose another metric."
        raise UsageError(f"{subject} holds {len(found)} numbers: {listed(found)}.", fix)


def _refuse_unclear_separator(amounts: dict[str, Number]) -> None:
    """`amounts` are the accepted numbers, each by the words that name it."""
    fix = "Write thousands without a separator, as in 1234, and give three decimals a fourth, as in 1.2340."
    with_comma = next((number.text for number in amounts.values() if number.has_decimal_comma), None)
    dotted = [number for number in amounts.values() if "." in number.text]
    may_be_thousands = all(number.has_unclear_separator for number in dotted)
    for subject, number in amounts.items():
        if not number.has_unclear_separator:
            continue
        if with_comma:
            raise UsageError(f"{subject} can mean two numbers, since another answer is written as {with_comma}.", fix)
        if number.is_money and "," not in number.text:
            raise UsageError(f"{subject} can mean two numbers, since money seldom has three decimals.", fix)
        if may_be_thousands and number.other_value:
            raise UsageError(f"{subject} can mean two numbers, since a dot also divides thousands.", fix)


_BUILT_IN = {CONTAINS: contains, "exact": exact, "anls": anls}
NAMES = (*_BUILT_IN, NUMBER, CER, WER, CHOICE, JSON)


def usual_metric(samples: Sequence[Sample], tolerance: object = None, *, has_fields: bool = False) -> str | None:
    """The one that the samples call for, if the user names none. `has_fields` if their answers may be JSON."""
    scored = [sample for sample in samples if sample.answers]
    if tolerance is not None or not scored:
        return None
    if all(sample.choices for sample in scored):
        return CHOICE
    answers = (answer for sample in scored for answer in sample.answers)
    return JSON if has_fields and all(answer.startswith("{") and fields_in(answer) for answer in answers) else None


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
            f"{shortened(metric)!r} is not a metric.",
            f"Choose {listed((*NAMES, 'FILE.py:FUNCTION'), 'or', len(NAMES) + 1)}.",
        )
    try:
        function = runpy.run_path(str(user_path(file))).get(name)
    except Exception as error:
        raise UsageError(f"{file} cannot be loaded: {type(error).__name__}: {error}", "Correct the file.") from error
    if not callable(function):
        raise UsageError(f"{file} has no function {shortened(name)!r}.", f"Define `{name}(answer, accepted)` there.")
    return Metric(name, function=function)
