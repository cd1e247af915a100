"""The source's answers to the conversations on which a runtime's paths are compared."""

from dataclasses import dataclass
from pathlib import Path

from vlmconvert.core.progress import Step
from vlmconvert.core.worker_messages import Emit
from vlmconvert.evaluation.agreement_job import open_scorer, raise_if_out_of_memory
from vlmconvert.evaluation.scorers import ScoredModel, Tap
from vlmconvert.modeldir.target import DEFAULT_IMAGE_SIZE
from vlmconvert.runtime.scenarios import COMPARED_TOKENS, Scenario
from vlmconvert.runtime.sessions import Answer, Unsupported


@dataclass(frozen=True)
class Conversations:
    model: ScoredModel
    scenarios: tuple[Scenario, ...]
    memo: Path


def answer_conversations(request: Conversations, emit: Emit[Step]) -> dict[str, Answer]:
    """By scenario. One that the source cannot take is left out."""
    scorer = open_scorer(request.model, Tap(request.model, request.memo))
    answers = {}
    for scenario in request.scenarios:
        if not scenario.continues:
            scorer.forget()
        if scenario.last_answer:
            scorer.amend(scenario.last_answer)
        try:
            answer = scorer.say(scenario.text, scenario.draw(DEFAULT_IMAGE_SIZE), COMPARED_TOKENS)
        except Unsupported as reason:
            raise_if_out_of_memory(reason)
        else:
            answers[scenario.name] = answer
    return answers
