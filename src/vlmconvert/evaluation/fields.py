"""Compare an answer in JSON with the accepted one field by field, each as a text, a number or a date."""

import contextlib
import datetime
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from vlmconvert.core.errors import UsageError
from vlmconvert.core.wording import shortened
from vlmconvert.evaluation.words import normalized, numbers_of, parts_of
from vlmconvert.samples.columns import key_of

_DAY_AND_MONTH = re.compile(r"(\d\d?)([./-]) ?(\d\d?)\2 ?(?:\d\d){1,2}")
_YEAR_FIRST = re.compile(r"\d{4}\D")
_PLACEHOLDERS = datetime.datetime(2000, 1, 1), datetime.datetime(2004, 3, 3)
_MONTHS = 12
_DEEPEST = 16


def fields_in(text: str) -> dict[str, str] | None:
    """Of the first object in the text, by their paths. None if there is none."""
    decoder = json.JSONDecoder(strict=False, parse_float=str, parse_int=str)
    with contextlib.suppress(ValueError, RecursionError):
        return dict(_flat(decoder.raw_decode(text, text.index("{"))[0], ()))
    return None


def _flat(value: Any, path: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list) and len(path) < _DEEPEST:
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flat(inner, (*path, str(key)))
    else:
        yield ".".join(path), "" if value is None else str(value).strip()


def day_first_fields(accepted: Iterable[dict[str, str]]) -> frozenset[str]:
    """Those whose dates have the day before the month. Refuses a field whose dates leave that open."""
    pairs: dict[str, dict[str, tuple[int, int]]] = {}
    for name, text in (field for fields in accepted for field in fields.items()):
        if match := _DAY_AND_MONTH.fullmatch(text):
            pairs.setdefault(name, {})[text] = int(match[1]), int(match[3])
    day_first = set()
    for name, dates in pairs.items():
        is_day_first = any(first > _MONTHS or "." in text for text, (first, _) in dates.items())
        is_month_first = any(second > _MONTHS for _, second in dates.values())
        unclear = [text for text, (first, second) in dates.items() if first != second and max(first, second) <= _MONTHS]
        if unclear and is_day_first == is_month_first:
            message = f"The date {unclear[0]} in the field {shortened(name)!r} may have its day or its month first."
            raise UsageError(message, "Write the dates with the year first, as in 2025-03-04.")
        if is_day_first:
            day_first.add(name)
    return frozenset(day_first)


def judged_fields(answer: str, accepted: str, day_first: frozenset[str]) -> dict[str, bool]:
    """For each accepted field, whether the answer has it right. Case and spaces in a field's name do not count."""
    said = fields_in(answer)
    by_key = {_key(name): text for name, text in (said or {}).items()}
    return {
        name: said is not None and _is_same(by_key.get(_key(name), ""), text, is_day_first=name in day_first)
        for name, text in (fields_in(accepted) or {}).items()
    }


def _key(path: str) -> tuple[str, ...]:
    return tuple(map(key_of, path.split(".")))


def _is_same(said: str, wanted: str, *, is_day_first: bool) -> bool:
    if normalized(said).split() == normalized(wanted).split():
        return True
    numbers = numbers_of(wanted)
    if len(numbers) == 1 and parts_of(wanted) == numbers:
        return len(found := numbers_of(said)) == 1 and found[0].is_near(numbers[0])
    date = _date(wanted, is_day_first)
    return date is not None and date == _date(said, is_day_first)


def _date(text: str, is_day_first: bool) -> datetime.datetime | None:
    """None unless the text states the year, the month and the day."""
    from dateutil import parser  # every build imports this module, and few compare a date

    is_day_first = (is_day_first or bool(re.fullmatch(r"[\d. ]+", text))) and not _YEAR_FIRST.match(text)
    with contextlib.suppress(ValueError, OverflowError, ArithmeticError):
        one, other = (parser.parse(text, default=each, dayfirst=is_day_first, ignoretz=True) for each in _PLACEHOLDERS)
        return one if one == other else None
    return None
