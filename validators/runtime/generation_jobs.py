"""Load a directory in a runtime and generate: scenarios for validation, or one streamed answer."""

import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from vlmconvert.core.errors import UsageError
from vlmconvert.core.images import open_image, shape_picture
from vlmconvert.core.workers import Emit
from vlmconvert.families import ImageLayout, Size
from vlmconvert.validators.runtime.sessions import Load, Unsupported, open_session


@dataclass(frozen=True)
class Scenario:
    name: str
    text: str
    pictures: tuple[tuple[str, str], ...] = ()
    """The colour and the shape of each picture to draw."""
    continues: bool = False


@dataclass(frozen=True)
class Rehearsal:
    load: Load
    scenarios: tuple[Scenario, ...]
    image_size: Size
    new_tokens: int


def devices(_: None, emit: Emit) -> list[str]:
    import openvino

    return sorted({name.partition(".")[0] for name in openvino.Core().available_devices})


def rehearse(request: Rehearsal, emit: Emit) -> None:
    session = open_session(request.load)
    for scenario in request.scenarios:
        emit({"begin": scenario.name})
        if not scenario.continues:
            session.forget()
        images = [shape_picture(colour, shape, request.image_size) for colour, shape in scenario.pictures]
        try:
            reply = session.say(scenario.text, images, request.new_tokens)
        except Unsupported as reason:
            emit({"end": scenario.name, "unsupported": str(reason)})
            continue
        emit({"end": scenario.name, "answer": asdict(reply)})
        if math.isnan(reply.score):
            return  # the runtime's state is spoilt


@dataclass(frozen=True)
class Question:
    load: Load
    text: str
    images: tuple[Path, ...]
    layouts: tuple[ImageLayout, ...] | None
    """None where the family's token formula is not known."""
    limit: int | None
    max_new_tokens: int


def answer(question: Question, emit: Emit) -> dict[str, Any]:
    session = open_session(question.load)
    if question.layouts is not None and question.limit:
        length = question.load.prompter.length(session.codec, question.text, question.layouts)
        if length > question.limit:
            rows = sum(layout.rows for layout in question.layouts)
            raise UsageError(
                f"The prompt takes {length:,} tokens, {rows:,} of them for images, and the limit is {question.limit:,}.",
                "Use smaller or fewer images or a shorter text, or build with a larger prompt.max_prompt_len.",
            )
    emit({"loaded": True})
    images = [open_image(path) for path in question.images]
    try:
        return asdict(session.say(question.text, images, question.max_new_tokens, lambda text: emit({"text": text})))
    except Unsupported as reason:
        raise UsageError(f"{reason}.", "Give one image, or use the genai runtime.") from reason
