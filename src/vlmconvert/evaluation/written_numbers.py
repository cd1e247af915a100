"""Read numbers by their value, as people and spreadsheets write them. Text comes from `words.normalized`."""

from dataclasses import dataclass
from decimal import Decimal

import regex

_SYMBOLS = {
    **dict.fromkeys(("usd", "us$", "cad", "aud", "nzd", "sgd", "hkd", "mxn"), "$"),
    **dict.fromkeys(("jpy", "cny", "rmb"), "¥"),
    **dict.fromkeys(("inr", "rs", "rs."), "₹"),
    **dict.fromkeys(("sek", "nok", "dkk", "kr"), "kr"),
    **dict.fromkeys(("brl", "r$"), "r$"),
    **dict.fromkeys(("myr", "rm"), "rm"),
    **dict.fromkeys(("idr", "rp", "rp."), "rp"),
    "eur": "€",
    "gbp": "£",
    "krw": "₩",
    "chf": "chf",
}
_POWERS = {"thousand": 3, "million": 6, "billion": 9, "trillion": 12, "万": 4, "萬": 4, "亿": 8, "億": 8}
_POWERS_OF_MONEY = {"k": 3, "m": 6, "bn": 9}
_PERCENT = "%"

_CURRENCY = r"(?:\p{Sc}|\L<currencies>(?![a-z]))"
_GROUPED = r"""
    [1-9]\d{0,2} (?P<separator>[,']|[ ]) \d{3} (?:(?P=separator)\d{3})*
  | [1-9]\d? (?P<separator>,) (?:\d\d,){1,8} \d{3}            # as in India
  | [1-9]\d{0,2} (?P<separator>\.) \d{3} (?:(?:\.\d{3})+|(?=,\d))
"""
_DIGITS = rf"""
    (?P<whole>{_GROUPED}) (?:(?!(?P=separator))(?P<point>[.,])(?P<fraction>\d++))? (?![.,]?\d)
  | (?<!\d,) (?P<whole>\d++) (?P<point>[.,])(?P<fraction>\d++) (?![.,]\d)
  | (?P<whole>\d++) (?P<point>\.)(?P<fraction>\d++)           # in a list with commas
  | (?!0\d) (?P<whole>\d++)
  | (?<![\w.)]) (?P<point>\.)(?P<fraction>\d++)
"""
_AMOUNT = rf"""
    (?P<minus>(?<![\p{{Latin}}\p{{Greek}}\p{{Cyrillic}}\d%°)\]-]|\d[ ]?\p{{Sc}})-)?
    (?:(?P<unit>{_CURRENCY})[ ]?(?P<minus>-)?)?
    (?:{_DIGITS})
    (?:(?:e|[ ]?[×x*][ ]?10\^)(?P<power>[-+]?\d{{1,3}})(?![\da-z]))?
    (?:(?:[ ]?(?P<scale>\L<scales>)|(?(unit)(?P<scale>\L<money_scales>)|(?!)))(?![a-z]))?
    (?:[ ]?(?:(?P<percent>%|per[ ]?cent\b)|(?(unit)(?!)|(?P<unit>{_CURRENCY})(?![ ]?\d))))?
    # After a whole number, a hyphen within a line is more often a list's or a word's.
    (?P<minus>-(?=(?(fraction)(?![\w-]|[ ]\p{{Sc}}?\d)|\.?[ ]*(?:\n|$))))?
"""
_CODE = r"""
    (?! [1-9]\d{0,2}(?:\.\d{3}){2,}(?!\.?\d) )                # but not 1.234.567
    \d++ (?P<mark>[-.]) \d++ (?:(?P=mark)\d++)++              # a date or a version
  | \d++ (?:\+\d++)? (?:[:/]\d++)++                           # a date, a time or a fraction
  | (?<=\bversion[ ]) \d++\.\d++
  | 0\d++ (?![.,]\d)
  | \d++ (?!e[-+]?\d{1,3}(?![\da-z])|\L<currencies>) [a-z]++ \d [\da-z]*+
"""
_NUMBER = regex.compile(
    rf"(?P<code>{_CODE}) | (?P<bracket>\()?(?:{_AMOUNT})(?(bracket)\))",
    regex.VERBOSE,
    currencies=_SYMBOLS,
    scales=_POWERS,
    money_scales=_POWERS_OF_MONEY,
)


@dataclass(frozen=True)
class Number:
    text: str
    value: Decimal | None
    """None for a date, a time, a version or an id, which count as they are written."""
    unit: str = ""
    """A currency as it is written, or the percent sign."""
    has_decimal_comma: bool = False

    def is_near(self, wanted: "Number", allowed: Decimal = Decimal(0)) -> bool:
        """Either may lack the other's unit. 12.5% is also 0.125, which is how a spreadsheet holds it."""
        if self.value is None or wanted.value is None:
            return False
        if self.unit and wanted.unit and _SYMBOLS.get(self.unit, self.unit) != _SYMBOLS.get(wanted.unit, wanted.unit):
            return False
        readings = [self.value]
        if self.unit == _PERCENT and wanted._may_be_share:
            readings.append(self.value / 100)
        if wanted.unit == _PERCENT and self._may_be_share:
            readings.append(self.value * 100)
        return any(abs(reading - wanted.value) <= allowed for reading in readings)

    @property
    def _may_be_share(self) -> bool:
        """A count of 1 is not 100%."""
        return not (self.unit or self.text.isdigit())

    @property
    def is_money(self) -> bool:
        return self.unit not in ("", _PERCENT)

    @property
    def has_unclear_separator(self) -> bool:
        """1,234 and 1.234 swap their meanings where the comma is the decimal sign."""
        return bool(regex.fullmatch(r"\D*[1-9]\d{0,2}[.,]\d{3}\D*(?<!illion)", self.text))


def number_at(text: str, position: int) -> Number | None:
    match = _NUMBER.match(text, position)
    if match is None:
        return None
    if match["code"]:
        return Number(match[0], None)
    whole = regex.sub(r"\D", "", match["whole"] or "0")
    power = int(match["power"] or 0) + (_POWERS | _POWERS_OF_MONEY).get(match["scale"], 0)
    sign = "-" if match["minus"] or _is_bracketed_loss(match, text) else ""
    value = Decimal(f"{sign}{whole}.{match['fraction'] or 0}e{power}")
    unit = _PERCENT if match["percent"] else match["unit"] or ""
    return Number(match[0], value, unit, has_decimal_comma=match["point"] == "," or match["separator"] == ".")


def _is_bracketed_loss(match: regex.Match, text: str) -> bool:
    """Accountants bracket a negative amount. In a sentence, a bracketed count, year or share is only an aside."""
    if not match["bracket"]:
        return False
    if text.strip().rstrip(".") == match[0]:
        return True
    return bool(match["unit"] or match["fraction"] or match["separator"]) and not match["percent"]
