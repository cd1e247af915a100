"""Statements that go in front of a maker's chat template. The maker's own text stays as it is."""

import json
import re

from vlmconvert.runtime.codecs import JinjaTemplate
from vlmconvert.runtime.tokenizer_stages import QUESTION

_THINKING = "{{% if enable_thinking is not defined %}}{{% set enable_thinking = {} %}}{{% endif %}}"
_STRINGS_AS_PARTS = (
    "{% set as_parts = namespace(messages=[]) %}{% for each in messages %}"
    "{% set as_parts.messages = as_parts.messages + ["
    "{'role': each['role'], 'content': [{'type': 'text', 'text': each['content']}]} "
    "if each['content'] is string else each] %}"
    "{% endfor %}{% set messages = as_parts.messages %}"
)


def has_thinking_switch(template: str) -> bool:
    return bool(re.search(r"\benable_thinking\b", template))


def with_thinking(template: str, thinking: bool) -> str:
    """Set the default of `enable_thinking`. A caller that passes the variable still decides."""
    for earlier in ("true", "false"):
        template = template.replace(_THINKING.format(earlier), "")
    return _THINKING.format(json.dumps(thinking)) + template


def asked_as_genai_does(template: str, special_tokens: dict[str, str]) -> str:
    """The prompt for a question that is one string, and not a list of parts."""
    return JinjaTemplate(template, special_tokens).render([{"role": "user", "content": QUESTION}])


def taking_strings(template: str, special_tokens: dict[str, str]) -> str:
    """LLaVA's templates read a list of parts only, and leave a string out of the prompt."""
    try:
        takes_strings = QUESTION in asked_as_genai_does(template, special_tokens)
    except Exception:
        takes_strings = False
    return template if takes_strings else _STRINGS_AS_PARTS + template


def starting_with(template: str, start: str) -> str:
    """Write `start` for GenAI alone: transformers passes a list of parts, and its tokenizer adds the start itself."""
    literal = json.dumps(start, ensure_ascii=False)
    return f"{{% if messages[0]['content'] is string %}}{{{{ {literal} }}}}{{% endif %}}{template}"
