"""A letter, a yes or a no also stands in answers that do not mean it."""

import re

_AFTER_AN_OPTION = "is|was|because|since|as|and|or|would|should|must|could|seems|looks|appears|matches|fits|shows|has"
_ARTICLE = rf"""
    \ba (?=[ ] (?!(?:{_AFTER_AN_OPTION})\b) \S)
  | (?: ^ | (?<=[.!?:*•-][ ]) | (?<=["“]) ) A (?=[ ] (?!(?:{_AFTER_AN_OPTION})\b) [a-z])
  | (?<=\b[B-Z][.)][ ]) A (?=[ ]\w)
"""
_LETTER = re.compile(rf"{_ARTICLE} | (?<=\d)[A-Za-z]\b", re.MULTILINE | re.VERBOSE)
"""The English article, and the letter of 3D."""
_NUMBER_SIGN = re.compile(r"(?<=\w )(?<!\bis )no\.(?= ?\d)", re.IGNORECASE)
_DETERMINER = re.compile(r"\bno(?=[ -]\w)", re.IGNORECASE)
_COPULA = re.compile(r"(?:是(?!的)|はい)(?=[\w:：])")
"""Before a word, these are no yes."""


def without_other_senses(text: str, word: str) -> str:
    """`word` is what is looked for, in lower case."""
    if re.fullmatch("[a-z]", word):
        return _LETTER.sub("", text)
    if word == "no":
        text = _NUMBER_SIGN.sub("", text)
        return _DETERMINER.sub("", text) if re.search(r"\byes\b", text, re.IGNORECASE) else text
    return _COPULA.sub("", text) if word in ("是", "はい") else text
