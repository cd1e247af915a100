"""Divide a text into its words, numbers, markup tokens and signs, and find one text in another by them."""

import re
import unicodedata
from collections.abc import Iterator

import regex

from vlmconvert.core.markup import MARKUP
from vlmconvert.evaluation.written_numbers import Number, number_at

Part = str | Number

_TYPED = str.maketrans("‘’ʼ´“”‐‒–−⁄٫٬٪", "''''\"\"----/.,%")
"""Spreadsheets and word processors put most of these in by themselves."""
_HIDDEN = regex.compile(r"\p{Default_Ignorable_Code_Point}")
_RAISED_OR_FRACTION = re.compile(r"(?<=\d)(?:([⁺⁻⁰¹²³⁴-⁹])|([¼-¾⅐-⅞]))")

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Line_Break=Complex_Context}]"
_LETTER = rf"[[\p{{L}}\p{{M}}]--{_UNSPACED}--\p{{Hangul}}--\p{{Script_Extensions=Katakana}}]"
_WORD = regex.compile(
    rf"""
    \p{{Hangul}}+
  | \p{{Katakana}}[\p{{Katakana}}ー]*
  | [〇零一二两三四五六七八九十百千万萬亿億]+
    # Elsewhere without spaces, a word may end after any syllable. A negation belongs to the word that follows it.
  | (?:[不没沒未非无無]|ไม่)?
    (?={_UNSPACED}) \p{{Logical_Order_Exception}}? \X [ะาๅະາゃゅょ]*
  | {_LETTER}(?:\.{_LETTER})++(?!{_LETTER})
  | (?:(?:non|{_LETTER}|(?:twen|thir|for|fif|six|seven|eigh|nine)ty)-)?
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
_IN_ANOTHER_SENSE = re.compile(
    r"(?:\ba|(?:^|(?<=[.!?:] ))A)(?= (?!is\b)\w)|(?<=\d)[A-Za-z]\b|(?<=\w )(?i:no)\.(?= ?\d)", re.MULTILINE
)
"""The English article, the letter of 3D, and the No. of Invoice No. 7."""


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
    wanted = parts_of(phrase.rstrip(".。") or phrase)
    if len(wanted) == 1 and re.fullmatch("[a-z]|no", _spelling(wanted[0])):
        text = _IN_ANOTHER_SENSE.sub("", text)
    said = parts_of(text)
    starts = range(len(said) - len(wanted) + 1) if wanted else ()
    return any(all(_stands_for(said[start + step], part) for step, part in enumerate(wanted)) for start in starts)


def _stands_for(said: Part, wanted: Part) -> bool:
    if _spelling(said) == _spelling(wanted):
        return True
    if isinstance(said, Number):
        return said.is_near(wanted) if isinstance(wanted, Number) else said.unit == wanted
    return isinstance(wanted, str) and (_without_clitic(said) == wanted or _adds_korean_ending(said, wanted))


def _without_clitic(word: str) -> str:
    """Joe is in Joe's and eau is in l'eau, but can is not in can't."""
    return word if word.endswith("n't") or word.startswith("<") else max(word.split("'"), key=len)


def _adds_korean_ending(word: str, stem: str) -> bool:
    """Korean joins a particle to its noun, in a form that depends on the noun's last sound."""
    if not (word.startswith(stem) and "가" <= stem[-1] <= "힣"):
        return False
    ends_in_vowel = len(unicodedata.normalize("NFD", stem[-1])) == 2
    return bool((_AFTER_VOWEL if ends_in_vowel else _AFTER_CONSONANT).fullmatch(word, len(stem)))
