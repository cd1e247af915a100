"""Divide a text into its words, numbers, markup tokens and signs, and find one text in another by them."""

import re
import unicodedata
from collections.abc import Iterator

import regex

from vlmconvert.core.markup import MARKUP
from vlmconvert.evaluation.other_senses import without_other_senses
from vlmconvert.evaluation.written_numbers import Number, number_at

Part = str | Number

_TYPED = str.maketrans("‘’ʼ´“”‐‒–−⁄٫٬٪", "''''\"\"----/.,%")
"""Spreadsheets and word processors put most of these in by themselves."""
_HIDDEN = regex.compile(r"\p{Default_Ignorable_Code_Point}|\*\*|\\(?=[$%])")
"""With Markdown's marks for bold text and its escapes."""
_RAISED_OR_FRACTION = re.compile(r"(?<=\d)(?:([⁺⁻⁰¹²³⁴-⁹])|([¼-¾⅐-⅞]))")

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Line_Break=Complex_Context}]"
_LETTER = rf"[[\p{{L}}\p{{M}}]--{_UNSPACED}--\p{{Hangul}}--\p{{Script_Extensions=Katakana}}]"
_TENS = "(?:twen|thir|for|fif|six|seven|eigh|nine)ty"
_ONES = "(?:one|two|three|four|five|six|seven|eight|nine)"
_WORD = regex.compile(
    rf"""
    \p{{Hangul}}+
  | \p{{Katakana}}[\p{{Katakana}}ー]*
    # Elsewhere without spaces, a word may end after any syllable.
  | (?={_UNSPACED}) \p{{Logical_Order_Exception}}? \X [ะาๅະາゃゅょ]*
  | {_LETTER}(?:\.{_LETTER})++(?!{_LETTER})
  | n/a\b | [a-z](?:\+\+|\#|[-+](?=[.,;)]|$))
  | (?:{_TENS}[- ])?{_ONES}(?:[ ](?:hundred|thousand|million)\b)+ | {_TENS}[- ]{_ONES}\b
  | (?!v\d){_LETTER}++(?=\d++[.,]\d\d(?![.,]?\d))      # before a price, as in R43.50
  | (?:(?:non|{_LETTER}|{_TENS})-)?
    {_LETTER} (?:{_LETTER}|\d|(?<=\d)[.,]\d|'{_LETTER}|_(?:{_LETTER}|\d))*+
  | \X
    """,
    regex.VERBOSE | regex.V1,
)
_KOREAN_ENDING = (
    "(?:들|의|에서|에게|에|께|도|만|까지|부터|처럼|보다|색|입니다|입니까|인|임|{})(?:은|는|이|을|도|만|의|요)?"
)
_AFTER_CONSONANT = re.compile(
    _KOREAN_ENDING.format("은|이|을|과|으?로|이(?:다|에요|야|고|며|나|랑|라고|었다|었습니다)")
)
_AFTER_VOWEL = re.compile(_KOREAN_ENDING.format("는|가|를|와|로|예요|요|야|랑|라고|였다|였습니다|이?다|이(?:고|며)"))
_NUMERAL = re.compile("[〇零一二两三四五六七八九十百千万萬亿億]")
_NEGATION = re.compile("(?:[不没沒未无無]|(?<![南北东西中])非|ไม่)$")
_JOINT = re.compile(r"(?<=\w)[-. ](?=\w)")
"""a.m. is also written am, and twenty-one with a space."""
_IS_LIST = re.compile(r"\d,\s+\d|^\[|\d\),\s*\(\d")
"""Such as a box. A comma between its digits divides numbers, with or without a space."""


def normalized(text: str) -> str:
    """In lower case, with one form of each digit, dash, quote and space."""
    # NFKC would turn 5² into 52, and 1½ into 11/2.
    text = _RAISED_OR_FRACTION.sub(lambda match: f"^{match[1]}" if match[1] else f"+{match[2]}", text)
    text = unicodedata.normalize("NFKC", _HIDDEN.sub("", text).translate(_TYPED)).translate(_TYPED).casefold()
    text = regex.sub(r"\d", lambda digit: str(unicodedata.decimal(digit[0], "?")), text)  # Python may lack a new digit
    return re.sub(r"(?<=\d)x(?=\d)", "×", text)


def parts_of(text: str) -> list[Part]:
    return list(_parts(normalized(text)))


def numbers_of(text: str) -> list[Number]:
    """Those that have a value."""
    return [part for part in parts_of(text) if isinstance(part, Number) and part.value is not None]


def _parts(text: str) -> Iterator[Part]:
    position = 0
    while position < len(text):
        markup = MARKUP.match(text, position)
        part = markup[0] if markup else number_at(text, position) or _WORD.match(text, position)[0]
        position += len(_spelling(part))
        if not _spelling(part).isspace():
            yield part


def _spelling(part: Part) -> str:
    return part.text if isinstance(part, Number) else part


def holds(text: str, phrase: str) -> bool:
    """Whether the phrase stands in the text, in whole words and numbers. Its own full stop does not count."""
    phrase = phrase.rstrip(".。") or phrase
    text = without_other_senses(text, normalized(phrase).strip())
    if _stands_in(text, phrase):
        return True
    return bool(_IS_LIST.search(phrase)) and _stands_in(*(each.replace(",", ", ") for each in (text, phrase)))


def _stands_in(text: str, phrase: str) -> bool:
    said = parts_of(text)
    wanted = parts_of(phrase)
    for start in range(len(said) - len(wanted) + 1) if wanted else ():
        end = start + len(wanted)
        if all(map(_stands_for, said[start:end], wanted)) and not _is_cut_out(said, start, end):
            return True
    return False


def _is_cut_out(said: list[Part], start: int, end: int) -> bool:
    """Without spaces, a negation belongs to the word that follows it, and a numeral to its neighbours."""
    before, found, after = (
        "".join(map(_spelling, parts)) for parts in (said[max(0, start - 2) : start], said[start:end], said[end:][:1])
    )
    if _NEGATION.search(before) and regex.match(_UNSPACED, found, regex.V1):
        return True
    if _NUMERAL.match(before[-1:]) and _NUMERAL.match(found):
        return True
    return bool(_NUMERAL.match(after)) and not _NUMERAL.sub("", found.removeprefix("第"))


def _stands_for(said: Part, wanted: Part) -> bool:
    if _spelling(said) == _spelling(wanted):
        return True
    if isinstance(said, Number):
        if isinstance(wanted, Number):
            return said.is_near(wanted) or said.has_fields_of(wanted)
        return said.unit == wanted
    if not isinstance(wanted, str):
        return False
    is_respelled = _JOINT.sub("", said) == _JOINT.sub("", wanted)
    return is_respelled or _without_clitic(said) == wanted or _adds_korean_ending(said, wanted)


def _without_clitic(word: str) -> str:
    """Joe is in Joe's and eau is in l'eau, but can is not in can't."""
    return word if word.endswith("n't") or word.startswith("<") else max(word.split("'"), key=len)


def _adds_korean_ending(word: str, stem: str) -> bool:
    """Korean joins a particle to its noun, in a form that depends on the noun's last sound."""
    if not (word.startswith(stem) and "가" <= stem[-1] <= "힣"):
        return False
    ends_in_vowel = len(unicodedata.normalize("NFD", stem[-1])) == 2
    return bool((_AFTER_VOWEL if ends_in_vowel else _AFTER_CONSONANT).fullmatch(word, len(stem)))
