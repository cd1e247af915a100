"""The ways from messages to token ids: GenAI's, and with Jinja the original tokenizer's or transformers'."""

import datetime
import json
import re
from pathlib import Path
from typing import Any, NoReturn

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment

from vlmconvert.modeldir.chat_template import special_tokens_in
from vlmconvert.modeldir.prompts import Message


class JinjaTemplate:
    """Renders as transformers does. The caller's worker supplies the limits on time and memory."""

    def __init__(self, source: str, special_tokens: dict[str, str]) -> None:
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.filters["tojson"] = lambda value, **options: json.dumps(value, **{"ensure_ascii": False, **options})
        environment.globals.update(
            special_tokens, raise_exception=_raise, strftime_now=datetime.datetime.now().strftime
        )
        # transformers' `generation` tag only marks a span; `with` keeps its handling of whitespace.
        source = re.sub(r"(\{%[-+]?\s*(?:end)?)generation(\s*[-+]?%\})", r"\1with\2", source)
        self._template = environment.from_string(source)

    def render(self, messages: list[Message], *, generation_prompt: bool = True) -> str:
        return self._template.render(messages=messages, add_generation_prompt=generation_prompt)


def _raise(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


class OriginalCodec:
    def __init__(self, file: Path, template: JinjaTemplate | None = None) -> None:
        import tokenizers

        self.template = template
        self.tokenizer = tokenizers.Tokenizer.from_file(str(file))
        self.tokenizer.no_truncation()
        self.tokenizer.no_padding()

    def render(self, messages: list[Message], *, generation_prompt: bool = True) -> str:
        assert self.template
        return self.template.render(messages, generation_prompt=generation_prompt)

    def encode(self, text: str, *, special: bool = False) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=special).ids)

    def decode(self, ids: list[int], *, special: bool = False) -> str:
        return str(self.tokenizer.decode(ids, skip_special_tokens=not special))


class TransformersCodec:
    def __init__(self, tokenizer: Any, template: str = "") -> None:
        self.tokenizer = tokenizer
        self._template = template

    def render(self, messages: list[Message], *, generation_prompt: bool = True) -> str:
        template = JinjaTemplate(self._template, special_tokens_in(self.tokenizer.special_tokens_map))
        return template.render(messages, generation_prompt=generation_prompt)

    def encode(self, text: str, *, special: bool = False) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=special))

    def decode(self, ids: list[int], *, special: bool = False) -> str:
        return str(self.tokenizer.decode(ids, skip_special_tokens=not special))


class GenAICodec:
    def __init__(self, tokenizer: Any, template: str = "") -> None:
        self.tokenizer = tokenizer
        self.template = template

    def render(self, messages: list[Message], *, generation_prompt: bool = True) -> str:
        return str(self.tokenizer.apply_chat_template(messages, generation_prompt, self.template))

    def encode(self, text: str, *, special: bool = False) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=special).input_ids.data[0].tolist())

    def decode(self, ids: list[int], *, special: bool = False) -> str:
        return str(self.tokenizer.decode(ids, skip_special_tokens=not special))
