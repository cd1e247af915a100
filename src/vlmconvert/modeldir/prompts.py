"""Put images into a prompt the way a runtime does, and count its tokens."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from vlmconvert.families import ROW, Family, ImageLayout, Imaging

Message = dict[str, Any]
IMAGE_ROW = -1
_GENERAL_TAG = "<ov_genai_image_"


class Codec(Protocol):
    def render(self, messages: list[Message], *, generation_prompt: bool = True) -> str: ...

    def encode(self, text: str, *, special: bool = False) -> list[int]:
        """With `special`, the tokenizer adds its own start and end tokens."""

    def decode(self, ids: list[int], *, special: bool = False) -> str:
        """With `special`, no token is left out."""


def start_ids(codec: Codec) -> list[int]:
    """What the tokenizer puts before a text."""
    framed = codec.encode("a", special=True)
    plain = codec.encode("a")
    return framed[: framed.index(plain[0])] if plain else []


@dataclass(frozen=True)
class Turn:
    prompt: str
    images: int
    answer: str


@dataclass(frozen=True)
class Context:
    """What comes before a question. The images of its turns are given with the question's own, and before them."""

    system: str | None = None
    turns: tuple[Turn, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.system or self.turns)

    @property
    def images(self) -> int:
        return sum(turn.images for turn in self.turns)

    @property
    def texts(self) -> tuple[str, ...]:
        return self.system or "", *(text for turn in self.turns for text in (turn.prompt, turn.answer))


NO_CONTEXT = Context()


@dataclass(frozen=True)
class Prompter:
    family: Family
    genai: bool
    system: str | None = None

    def opening(self, context: Context = NO_CONTEXT) -> list[Message]:
        """The messages that a conversation starts with. The prompter's own system message wins."""
        system = self.system or context.system
        messages = [self.message("system", system)] if system else []
        earlier = 0
        for turn in context.turns:
            messages += [
                self.message("user", turn.prompt, turn.images, earlier),
                self.message("assistant", turn.answer),
            ]
            earlier += turn.images
        return messages

    def asking(self, text: str, images: int, context: Context = NO_CONTEXT) -> list[Message]:
        """Up to a first question. `images` counts the context's too."""
        return [*self.opening(context), self.message("user", text, images - context.images, context.images)]

    @property
    def takes_parts(self) -> bool:
        """transformers' own processors take a list of parts. GenAI and remote code take one string."""
        return not self.genai and not self.family.remote_code

    def message(self, role: str, text: str, images: int = 0, earlier_images: int = 0) -> Message:
        if self.takes_parts:
            return {"role": role, "content": [*[{"type": "image"}] * images, {"type": "text", "text": text}]}
        imaging = self.family.imaging
        numbers = range(earlier_images, earlier_images + images)
        tags = [imaging.tag(number) + imaging.genai_suffix for number in numbers] if imaging else []
        if self._takes_general_tags:
            tags = [f"{_GENERAL_TAG}{number}>" for number in numbers]
        return {"role": role, "content": "".join(tags) + text}

    @property
    def _takes_general_tags(self) -> bool:
        """The template of the generic form puts each such tag where the maker's puts an image."""
        return self.genai and self.family.carried is not None

    def _pattern(self, imaging: Imaging) -> re.Pattern[str]:
        return re.compile(rf"{_GENERAL_TAG}\d+>") if self._takes_general_tags else _placeholder_pattern(imaging)

    def placeholders(self, text: str) -> int:
        return len(self._pattern(self.family.imaging).findall(text)) if self.family.imaging else 0

    def tokens(self, codec: Codec, text: str, layouts: Sequence[ImageLayout]) -> list[int]:
        """The ids that the maker's processor gives a first turn, with IMAGE_ROW for each row of its images."""
        return self.conversation_tokens(codec, self.asking(text, len(layouts)), layouts)

    def conversation_tokens(self, codec: Codec, messages: list[Message], layouts: Sequence[ImageLayout]) -> list[int]:
        """`layouts` are those of all its images."""
        imaging = self.family.imaging
        if imaging is None or not layouts:
            return self.encode(codec, codec.render(messages))
        pattern = self._pattern(imaging)
        row_token = imaging.row_token
        if row_token is None:
            spliced: list[int] = []
            between = ([IMAGE_ROW] * layout.rows for layout in layouts)
            for piece in pattern.split(codec.render(messages)):
                spliced += self.encode(codec, piece) if piece else []
                spliced += next(between, [])
            return spliced
        # One token stands for each run of rows while the text is encoded, which keeps that quick.
        expansions = iter(re.sub(f"{ROW}+", ROW, layout.text).replace(ROW, row_token) for layout in layouts)
        runs = iter(len(run) for layout in layouts for run in re.findall(f"{ROW}+", layout.text))

        def expanded(prompt: str) -> str:
            return pattern.sub(lambda match: next(expansions, match[0]), prompt)

        # GenAI expands before the template sees the message, and a template may trim.
        if self.genai and not self._takes_general_tags:
            prompt = codec.render([{**message, "content": expanded(message["content"])} for message in messages])
        else:
            prompt = expanded(codec.render(messages))
        row_id = codec.encode(row_token)[-1]
        ids = self.encode(codec, prompt)
        return [new for id in ids for new in ([IMAGE_ROW] * next(runs, 1) if id == row_id else [id])]

    def encode(self, codec: Codec, prompt: str) -> list[int]:
        """The tokenizer's start token is added, unless the template has written it."""
        if self.family.always_adds_start:
            return codec.encode(prompt, special=True)
        ids = codec.encode(prompt)
        start = start_ids(codec)
        return ids if ids[: len(start)] == start else start + ids

    def length(self, codec: Codec, text: str, layouts: Sequence[ImageLayout]) -> int:
        return len(self.tokens(codec, text, layouts))


def reserved_in(text: str, family: Family) -> str | None:
    """What in a user's prompt the model would read as the place of an image."""
    imaging = family.imaging
    carriers = family.carried.carrier.tokens if family.carried else ()
    markers = [marker for marker in (_GENERAL_TAG, *carriers, *(imaging.markers if imaging else ())) if marker in text]
    return next(iter(markers or (_placeholder_pattern(imaging).findall(text) if imaging else ())), None)


def _placeholder_pattern(imaging: Imaging) -> re.Pattern[str]:
    return re.compile(re.escape(imaging.placeholder).replace(re.escape("{number}"), r"\d+"))
