"""The turns of a conversation, as LLaMA-Factory, ms-swift, TRL, LLaVA and OpenAI's fine-tuning files write them."""

import contextlib
import itertools
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from vlmconvert.core.errors import UsageError
from vlmconvert.core.wording import counted, shortened
from vlmconvert.modeldir.prompts import Context, Turn
from vlmconvert.samples import columns
from vlmconvert.samples.cells import Cells
from vlmconvert.samples.image_cells import Image, IsFile, images_in

_IMAGE_MARK = re.compile(r"(?:(?:Picture |Image-)\d+: ?)?(?:<image(?: \d)?>|<img>([^<]+)</img>)\n?")
"""Data sets mark the place of an image like this. vlmconvert puts a message's images before its text."""
_TURNS = ("user", "assistant")
_OTHER_NAMES = {"developer": "system", "human": "user", "gpt": "assistant"}
_IMAGE_PARTS = ("image", "image_url", "input_image")
_AS_USUAL = "Give it a system message if any, and then the user and the assistant in turn."


@dataclass(frozen=True)
class Exchange:
    context: Context
    prompt: str
    images: tuple[Image, ...]
    """The context's, and then its own."""
    answer: str


@dataclass(frozen=True)
class _Message:
    role: str
    text: str
    images: list[Image | None]
    """None stands for the next one of the row's."""
    is_accepted: bool = True
    """A trainer can be told not to learn from an answer."""


def without_marks(text: str) -> tuple[str, list[Image | None]]:
    """The text, and for each mark the image that it names, if any."""
    return _IMAGE_MARK.sub("", text), [mark[1] for mark in _IMAGE_MARK.finditer(text)]


def take_messages(cells: Cells) -> Any:
    """None for a row with one plain question."""
    if cells.left.keys() & set(columns.CONVERSATION):
        messages = cells.take(*columns.CONVERSATION)
        has_preference = isinstance(messages, list) and isinstance(cells.left.get("chosen"), dict)
        return [*messages, cells.take("chosen")] if has_preference else messages
    prompt = cells.left.get("prompt")
    if prompt and isinstance(prompt, list) and all(isinstance(each, dict) for each in prompt):  # as in TRL
        ending = cells.take("completion", "chosen") or []
        return cells.take("prompt") + (
            ending if isinstance(ending, list) else [{"role": "assistant", "content": ending}]
        )
    history = _from_json(cells.take("history"))
    if columns.is_blank(history):
        return None
    if not isinstance(history, list) or not all(isinstance(pair, list) and len(pair) == 2 for pair in history):
        raise UsageError("the history is no list of pairs.", "Give each turn as its question and its answer.")
    last = "\n".join(filter(None, [cells.take_text(*columns.PROMPT), cells.take_text("input")]))
    texts = [*(text for pair in history for text in pair), last, cells.take_text(*columns.REPLY)]
    return [{"role": _TURNS[number % 2], "content": text} for number, text in enumerate(texts)]


def exchanges_in(messages: Any, beside: list[Image], system: str | None, is_file: IsFile) -> Iterator[Exchange]:
    """One for each question, after the right answers to the earlier ones. `beside` are the row's own images."""
    each = (_message(message, is_file) for message in _as_list(messages))
    parsed = [_joined(list(run)) for _, run in itertools.groupby(each, lambda message: message.role)]
    if parsed and parsed[0].role == "system":
        system = parsed.pop(0).text or system
    if not parsed or any(message.role != _TURNS[number % 2] for number, message in enumerate(parsed)):
        raise UsageError("the conversation's roles do not take turns.", _AS_USUAL)
    marks = sum(message.images.count(None) for message in parsed[::2])
    if marks not in (0, len(beside)):
        message = f"the conversation has places for {counted(marks, 'image')}, and the row has {len(beside)}."
        raise UsageError(message, "Give it one mark for each image.")
    waiting = iter(beside)
    images = [] if any(message.images for message in parsed[::2]) else list(beside)
    context = Context(system)
    for question, reply in zip(parsed[::2], [*parsed[1::2], _Message("assistant", "", [])], strict=False):
        images += [next(waiting) if image is None else image for image in question.images]
        yield Exchange(context, question.text, tuple(images), reply.text if reply.is_accepted else "")
        context = Context(system, (*context.turns, Turn(question.text, len(images) - context.images, reply.text)))


def _joined(run: list[_Message]) -> _Message:
    """OpenAI's own example has the text and the image in two messages."""
    text = "\n".join(filter(None, (message.text for message in run)))
    return _Message(run[0].role, text, [image for message in run for image in message.images], run[-1].is_accepted)


def _from_json(cell: Any) -> Any:
    """A CSV cell holds a list as JSON."""
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(cell) if isinstance(cell, str) else cell
    return cell


def _as_list(cell: Any) -> Iterator[dict[str, Any]]:
    messages = _from_json(cell)
    if not isinstance(messages, list) or not all(isinstance(message, dict) for message in messages):
        raise UsageError("the conversation is no list of messages.", "Give each message a `role` and a `content`.")
    for message in messages:
        if question := message.get("user") or message.get("human"):  # a pair, as in the Cauldron and ms-swift
            yield {"role": "user", "content": question}
            yield {"role": "assistant", "content": message.get("assistant")}
        else:
            yield message


def _message(message: dict[str, Any], is_file: IsFile) -> _Message:
    role = str(message.get("role") or message.get("from")).lower()
    role = _OTHER_NAMES.get(role, role)
    if role not in ("system", *_TURNS) or message.get("tool_calls"):
        raise UsageError(f"the conversation calls a tool, or has the role {shortened(role)!r}.", _AS_USUAL)
    content = message.get("value") if message.get("content") is None else message["content"]
    texts = []
    images: list[Image | None] = []
    parts = content if isinstance(content, list) else [content]
    for part in (each if isinstance(each, dict) else {"type": "text", "text": each} for each in parts):
        kind = part.get("type")
        if kind in _IMAGE_PARTS:
            cell = next(filter(None, map(part.get, ("image", "image_url", "url", "path"))), None)
            images += list(images_in([cell], is_file)) or [None]
        elif str(kind).endswith("text"):
            text = "" if part.get("text") is None else str(part["text"])
            text, marked = without_marks(text) if role == "user" else (text, [])
            images += marked
            texts.append(text.strip())
        else:
            raise UsageError(f"the conversation has a part of the type {shortened(kind)!r}.", "Use text and images.")
    is_accepted = message.get("weight") != 0 and message.get("loss") is not False
    return _Message(role, "\n".join(filter(None, texts)), images, is_accepted)
