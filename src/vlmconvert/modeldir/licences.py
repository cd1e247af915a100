"""Which files are a model's licence.

These files are published, and data often has a similar name, as license_plates.txt has. So each word must be known.
"""

import re
from typing import Any
from urllib.parse import quote

from vlmconvert.core.front_matter import linked_file
from vlmconvert.core.repository import Repository

_DOCUMENT = re.compile(r"\.(txt|md|markdown|rst|html?|pdf)$")
_TERMS = (
    r"(un)?licen[cs]e|copying|copyright|notice|third ?party ?(notices?|licen[cs]es?)"
    r"|((acceptable|prohibited) )?(use|usage) policy|terms of use"
)
_QUALIFIER = r"models?|code|weights?|agreement|community|research|(non ?)?commercial|third ?party|lesser|en|zh|cn"
_LICENCE_NAME = r"apache|mit|bsd|[al]?gpl|mpl|cc( ?(by|nc|sa|nd))*|(open ?)?rail( ?m)?"
_MAKER = (
    r"meta|llama|google|gemma|qwen|tongyi|qianwen|microsoft|phi|mistral|minicpm|deepseek|intern(lm|vl)|llava|vicuna"
    r"|nvidia|intel|openvino|yi|glm|clip|siglip"
)
# A number counts only as a version: license_0001.txt is one of many.
_VERSION = r"( ?v?\d{1,2}( \d{1,2})*)?( clause)?"
_WORD = rf"(({_QUALIFIER})|({_LICENCE_NAME}|{_MAKER}){_VERSION})"
_OF_KNOWN_WORDS = re.compile(rf"({_WORD} )*({_TERMS})( {_WORD})*")
_OF_ANY_MAKER = re.compile(r"[\w ]+ (model|weights|community|research) licen[cs]e( agreement)?")
_LONGEST_NAME = 80


def is_licence_file(name: str) -> bool:
    if name.startswith(".") or len(name) > _LONGEST_NAME:
        return False
    words = re.sub(r"[ ._-]+", " ", _DOCUMENT.sub("", name.lower()))
    return bool(_OF_KNOWN_WORDS.fullmatch(words) or _OF_ANY_MAKER.fullmatch(words))


def with_working_link(licence: dict[str, Any], base: Repository) -> dict[str, Any]:
    """A link to a file that we do not send along must lead to the source's copy."""
    file = linked_file(licence)
    if file is None or (file in base.sizes and is_licence_file(file)):
        return licence
    return licence | {"license_link": f"https://huggingface.co/{base.name}/blob/{base.commit}/{quote(file)}"}
