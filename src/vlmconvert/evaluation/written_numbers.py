"""Read numbers by their value, as people and spreadsheets write them. Text comes from `words.normalized`."""

from dataclasses import dataclass, replace
from decimal import Decimal

import regex

_SYMBOLS = {
    **dict.fromkeys(("usd", "us$", "cad", "aud", "nzd", "sgd", "hkd", "mxn"), "$"),
    **dict.fromkeys(("a$", "au$", "c$", "ca$", "hk$", "nt$", "nz$", "s$"), "$"),
    **dict.fromkeys(("jpy", "cny", "rmb"), "¥"),
    **dict.fromkeys(("inr", "rs", "rs."), "₹"),
    **dict.fromkeys(("sek", "nok", "dkk", "kr"), "kr"),
    **dict.fromkeys(("brl", "r$"), "r$"),
    **dict.fromkeys(("myr", "rm"), "rm"),
    **dict.fromkeys(("idr", "rp", "rp."), "rp"),
    "eur": "€",
    "gbp": "£",
    "krw": "₩",
    "php": "₱",
    "chf": "chf",
}
_CODES = {name for name in _SYMBOLS if len(name) == 3 and name.isalpha()} - {"rmb"}
_ADDING_POWERS = {
    "千": 3,
    "万": 4,
    "萬": 4,
    "百万": 6,
    "千万": 7,
    "亿": 8,
    "億": 8,
    "천": 3,
    "만": 4,
    "백만": 6,
    "천만": 7,
    "억": 8,
}
"""A smaller number that follows one of these is added to it."""
_POWERS = {
    "thousand": 3,
    "million": 6,
    "billion": 9,
    "trillion": 12,
    "lakh": 5,
    "lakhs": 5,
    "crore": 7,
    "crores": 7,
    **_ADDING_POWERS,
}
_POWERS_OF_MONEY = {"k": 3, "m": 6, "b": 9, "bn": 9}
_PERCENT = "%"
_YEAR = r"(?:19|20)\d\d"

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
  | (?!0\d\d) (?P<whole>\d++)
  | (?<![\w.)]) (?P<point>\.)(?P<fraction>\d++)
"""
_AMOUNT = rf"""
    (?P<minus>(?<![\p{{Latin}}\p{{Greek}}\p{{Cyrillic}}\d%°)\]-]|\d[ ]?\p{{Sc}})-|(?<!\d[ ])(?:minus|negative)[ ])?
    (?:(?P<unit>{_CURRENCY})[ ]?(?P<minus>-)?)?
    (?:{_DIGITS})
    (?:(?:e|[ ]?[×x*][ ]?10\^)(?P<power>[-+]?\d{{1,3}})(?![\da-z]))?
    (?:(?:[ ]?(?P<scale>\L<scales>)|(?(unit)(?P<scale>\L<money_scales>)|(?P<scale>k|bn)))(?![a-z克米瓦]))?
    (?:[ ]?(?:(?P<percent>%|per[ ]?cent\b)|(?(unit)(?!)|(?P<unit>{_CURRENCY})(?![ ]?\d))))?
    # After a whole number, a hyphen within a line is more often a list's or a word's.
    (?P<minus>-(?=(?(fraction)(?![\w-]|[ ]\p{{Sc}}?\d)|\.?[ ]*(?:\n|$))))?
"""
_CODE = r"""
    (?! [1-9]\d{0,2}(?:\.\d{3}){2,}(?!\.?\d) )                # but not 1.234.567
    \d++ (?P<mark>[-.]) \d++ (?:(?P=mark)\d++)++              # a date or a version
  | \d++ (?:\+\d++)? (?:[:/]\d++)++                           # a date, a time or a fraction
  | \d++ (?: [ ][1-7]/[2348](?![\d/]) | \^\d++ )             # a mixed fraction or a power
  | (?<=\bversion[ ]) \d++\.\d++
  | 0\d\d++ (?![.,]\d)
  | \d++ (?!e[-+]?\d{1,3}(?![\da-z])|\L<currencies>) [a-z]++ \d [\da-z]*+
"""
_NUMBER = regex.compile(
    rf"(?P<code>{_CODE}) | (?P<bracket>\([ ]?)?(?:{_AMOUNT})(?(bracket)[ ]?\))",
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
    other_value: Decimal | None = None
    """What a model may also mean by it: (3) can be an option, and 60.000 can be 60,000."""

    def is_near(self, wanted: "Number", allowed: Decimal = Decimal(0)) -> bool:
        """Either may lack the other's unit. 12.5% is also 0.125, which is how a spreadsheet holds it."""
        if self.value is None or wanted.value is None:
            return False
        if self.unit and wanted.unit and not _is_same_unit(self.unit, wanted.unit):
            return False
        readings = [self.value] if self.other_value is None else [self.value, self.other_value]
        if self.unit == _PERCENT and wanted._may_be_share:
            readings.append(self.value / 100)
        if wanted.unit == _PERCENT and self._may_be_share:
            readings.append(self.value * 100)
        return any(abs(reading - wanted.value) <= allowed for reading in readings)

    def has_fields_of(self, wanted: "Number") -> bool:
        """For a date or a time: 09:05 is 9:05, and a date holds its year."""
        if self.value is not None:
            return False
        ours, theirs = (regex.sub(r"\b0(?=\d\b)", "", number.text) for number in (self, wanted))
        fields = regex.split("[-./]", ours)
        return ours == theirs or (len(fields) == 3 and theirs in fields and bool(regex.fullmatch(_YEAR, theirs)))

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


def _is_same_unit(one: str, other: str) -> bool:
    """Several currencies share a symbol, so it stands for any of them."""
    return one == other if {one, other} <= _CODES else _SYMBOLS.get(one, one) == _SYMBOLS.get(other, other)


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
    written = match[0]
    if match["scale"] in _ADDING_POWERS and (rest := _added_part(text, match.end(), power)):
        written += rest.text
        value += Decimal(f"{sign}{rest.value}")
    has_decimal_comma = match["point"] == "," or match["separator"] == "."
    return Number(written, value, unit, has_decimal_comma, _other_value(written, value))


def _added_part(text: str, position: int, power: int) -> Number | None:
    """The 2000 of 1万2000. Korean puts a space before it."""
    gap = " " if regex.match(r"[천만억] \d", text, pos=position - 1) else ""
    rest = number_at(text, position + len(gap)) if text[position + len(gap) :][:1].isdigit() else None
    return replace(rest, text=gap + rest.text) if rest and rest.value and rest.value < 10**power else None


def _other_value(written: str, value: Decimal) -> Decimal | None:
    if regex.fullmatch(rf"\((?:\d|{_YEAR})\)", written):
        return abs(value)
    return value * 1000 if regex.fullmatch(r"\D*[1-9]\d{0,2}\.\d\d0\W*", written) else None


def _is_bracketed_loss(match: regex.Match, text: str) -> bool:
    """Accountants bracket a negative amount. In a sentence, a bracketed count, year or share is only an aside."""
    if not match["bracket"]:
        return False
    if text.strip().rstrip(".") == match[0]:
        return True
    return bool(match["unit"] or match["fraction"] or match["separator"]) and not match["percent"]
