"""Answer several questions at once with GenAI's continuous batching, and reply in the order of the questions."""

from collections import deque
from dataclasses import replace
from typing import TYPE_CHECKING

from vlmconvert.core.errors import UsageError
from vlmconvert.core.worker_messages import Emit
from vlmconvert.runtime.conversation_job import Conversation, Replied, checked_length
from vlmconvert.runtime.questions import Question

if TYPE_CHECKING:
    from vlmconvert.runtime.genai_batch import Running

_HELD_FOR_EACH = 8
"""Answers wait for an earlier one that is long, and a kill would lose them."""


def answer_in_batches(request: Conversation, emit: Emit[Replied | str]) -> None:
    """Each question stands alone, without a system message."""
    from vlmconvert.runtime.genai_batch import GenAIBatch

    batch = GenAIBatch(request.load)
    taken: deque[tuple[Question, Running | UsageError]] = deque()

    def has_room() -> bool:
        running = sum(not isinstance(work, UsageError) and not work.has_ended for _, work in taken)
        return running < request.at_once and len(taken) < _HELD_FOR_EACH * request.at_once

    def begin(question: Question) -> "Running | UsageError":
        try:
            checked_length(request.load, batch.codec, question)
        except UsageError as refusal:
            return refusal
        return batch.begin(question)

    is_open = True
    while is_open or taken:
        # One new prompt for each step, or the activations of several would be in memory together.
        if is_open and has_room():
            if question := emit.next_input():
                taken.append((replace(question, images=()), begin(question)))
            is_open = question is not None
        batch.step()
        while taken and (isinstance(taken[0][1], UsageError) or taken[0][1].has_ended):
            asked, work = taken.popleft()
            emit(Replied(asked, work if isinstance(work, UsageError) else batch.answer(work), batch.load_seconds))
