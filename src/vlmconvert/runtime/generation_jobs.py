"""Load a directory in a runtime and generate the scenarios of a validation."""

import bisect
import math
from dataclasses import dataclass

from vlmconvert.core.worker_messages import Emit
from vlmconvert.families import Size
from vlmconvert.runtime.scenarios import Scenario
from vlmconvert.runtime.sessions import Answer, Load, Session, Unsupported


@dataclass(frozen=True)
class GenerationRequest:
    load: Load
    scenarios: tuple[Scenario, ...]
    image_size: Size
    new_tokens: int


@dataclass(frozen=True)
class Began:
    scenario: str


@dataclass(frozen=True)
class Answered:
    scenario: str
    answer: Answer


@dataclass(frozen=True)
class LeftOut:
    scenario: str
    reason: str


GenerationEvent = Began | Answered | LeftOut


def open_session(load: Load) -> Session:
    if load.graphs:
        from vlmconvert.runtime.graph_session import GraphSession

        return GraphSession(load)
    if load.prompter.genai:
        from vlmconvert.runtime.genai_session import GenAISession

        return GenAISession(load)
    from vlmconvert.runtime.optimum_session import OptimumSession

    return OptimumSession(load)


def _text_of(scenario: Scenario, load: Load, session: Session) -> str:
    if scenario.fills is None:
        return scenario.text
    limit, layout = scenario.fills

    def length(words: int) -> int:
        return load.prompter.length(session.codec, scenario.text + " a" * words, [layout])

    return scenario.text + " a" * max(0, bisect.bisect_right(range(limit), limit, key=length) - 1)


def generate(request: GenerationRequest, emit: Emit[GenerationEvent]) -> None:
    session = open_session(request.load)
    for scenario in request.scenarios:
        emit(Began(scenario.name))
        if not scenario.continues:
            session.forget()
        if scenario.last_answer:
            session.amend(scenario.last_answer)
        images = scenario.draw(request.image_size)
        images = list(map(request.load.scaled, images)) if scenario.is_scaled_first else images
        try:
            reply = session.say(_text_of(scenario, request.load, session), images, request.new_tokens)
        except Unsupported as reason:
            emit(LeftOut(scenario.name, str(reason)))
            continue
        emit(Answered(scenario.name, reply))
        if math.isnan(reply.score):
            return  # the runtime's state is spoilt
