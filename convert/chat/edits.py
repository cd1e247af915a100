"""Statements that go around a maker's chat template."""

import json
import re
from importlib import resources

from vlmconvert.families import Carried
from vlmconvert.modeldir.corrections import SERVED_MARK
from vlmconvert.runtime.codecs import JinjaTemplate
from vlmconvert.runtime.tokenizer_stages import QUESTION

_CARRIED_MARK = "{#- GenAI writes the tokens of an image as it does for another family. -#}"
_STRING = r"""(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
_TAG = re.compile(rf"""\{{[{{%](?:{_STRING}|[^"'])*?[}}%]\}}""")
_CALL_BEFORE_A_DOT = re.compile(rf"{_STRING}|(?<![\w.])(?P<call>\w+\([^()]*\))(?=\.)")
_SORTED_PARTS = re.compile(r"""([\w.\[\]'"]+)\s*\|\s*sort\(attribute=['"]type['"]\)""")
_IMAGES_FIRST = (
    r"((\1 | selectattr('type', 'equalto', 'image') | list) + (\1 | rejectattr('type', 'equalto', 'image') | list))"
)
_LACKING_FILTERS = {
    "capitalize": "{%- macro capitalize(text) %}{{ text.capitalize() }}{% endmacro -%}",
    "replace": "{%- macro replace(text, old, new) %}{{ text.replace(old, new) }}{% endmacro -%}",
    "title": "{%- macro title(text) %}{{ text.title() }}{% endmacro -%}",
}
"""GenAI's engine takes a macro for a filter."""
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


def carrying(template: str, carried: Carried) -> str:
    """The template around the maker's, which hands it each image as a part, and puts GenAI's tokens in its place."""
    if _CARRIED_MARK in template:
        return template
    carrier = carried.carrier
    names = {"image_start": carrier.start, "image_end": carrier.end, "image_placeholder": carried.frame.placeholder}
    names["image_gap"] = carried.frame.gap
    settings = "".join(f"{{%- set {name} = {json.dumps(text, ensure_ascii=False)} -%}}" for name, text in names.items())
    frame = resources.files(__package__).joinpath("carried.jinja").read_text("utf-8").removesuffix("\n")
    template = _TAG.sub(lambda tag: _for_genais_engine(tag[0]), template)
    filters = "".join(macro for name, macro in _LACKING_FILTERS.items() if re.search(rf"\|\s*{name}\b", template))
    return _CARRIED_MARK + settings + filters + frame.replace("TEMPLATE", template.removesuffix("\n"))


def _for_genais_engine(tag: str) -> str:
    """It cannot sort a message's parts, nor read a method of what a function returns."""
    tag = _SORTED_PARTS.sub(_IMAGES_FIRST, tag)
    return _CALL_BEFORE_A_DOT.sub(lambda found: f"({found['call']})" if found["call"] else found[0], tag)


def for_genai(template: str, special_tokens: dict[str, str], carried: Carried | None) -> str:
    return carrying(template, carried) if carried else taking_strings(template, special_tokens)


def without_served_line_ends(template: str, *, keeps_one: bool) -> str:
    """OVMS's requests then get the prompt that GenAI's own do. `keeps_one` keeps the line end after an image."""
    prefix = resources.files(__package__).joinpath("served.jinja").read_text("utf-8").removesuffix("\n")
    setting = "{%- set after_image = '\\n' -%}" if keeps_one else "{%- set after_image = '' -%}"
    return template if template.startswith(SERVED_MARK) else SERVED_MARK + setting + prefix + template


def starting_with(template: str, start: str) -> str:
    """Write `start` for GenAI alone: transformers passes a list of parts, and its tokenizer adds the start itself."""
    literal = json.dumps(start, ensure_ascii=False)
    return f"{{% if messages[0]['content'] is string %}}{{{{ {literal} }}}}{{% endif %}}{template}"
