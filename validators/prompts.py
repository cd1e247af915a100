"""Put images into a prompt the way a runtime does, and count its tokens."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from vlmconvert.families import ROW, Family, ImageLayout, Imaging

Message = dict[str, Any]


class Codec(Protocol):
    def render(self, messages: list[Message], *, generation_prompt: bool = True) -> str: ...

    def encode(self, text: str) -> list[int]: ...


@dataclass(frozen=True)
class Prompter:
    family: Family
    genai: bool

    @property
    def takes_parts(self) -> bool:
        """transformers' own processors take a list of parts. GenAI and remote code take one string."""
        return not self.genai and not self.family.remote_code

    def message(self, role: str, text: str, images: int = 0) -> Message:
        if self.takes_parts:
            return {"role": role, "content": [*[{"type": "image"}] * images, {"type": "text", "text": text}]}
        imaging = self.family.imaging
        tags = [imaging.tag(index) + imaging.genai_suffix for index in range(images)] if imaging else []
        return {"role": role, "content": "".join(tags) + text}

    def placeholders(self, text: str) -> int:
        return len(_placeholder_pattern(self.family.imaging).findall(text)) if self.family.imaging else 0

    def length(self, codec: Codec, text: str, layouts: Sequence[ImageLayout]) -> int:
        """The tokens of a first turn, with its images and template."""
        imaging, message = self.family.imaging, self.message("user", text, len(layouts))
        if imaging is None:
            return len(codec.encode(codec.render([message])))
        pattern = _placeholder_pattern(imaging)
        if imaging.row_token is None:
            pieces = pattern.split(codec.render([message]))
            return sum(len(codec.encode(piece)) for piece in pieces if piece) + sum(layout.rows for layout in layouts)

        # One token stands for each run of rows. The others are added as a number, which keeps this quick.
        expansions = iter(re.sub(f"{ROW}+", ROW, layout.text).replace(ROW, imaging.row_token) for layout in layouts)
        left_out = sum(layout.rows - len(re.findall(f"{ROW}+", layout.text)) for layout in layouts)

        def expanded(prompt: str) -> str:
            return pattern.sub(lambda match: next(expansions, match[0]), prompt)

        if self.genai:  # it expands before the template sees the message, and a template may trim
            prompt = codec.render([{**message, "content": expanded(message["content"])}])
        else:
            prompt = expanded(codec.render([message]))
        return len(codec.encode(prompt)) + left_out


def _placeholder_pattern(imaging: Imaging) -> re.Pattern[str]:
    return re.compile(re.escape(imaging.placeholder).replace(re.escape("{number}"), r"\d+"))
