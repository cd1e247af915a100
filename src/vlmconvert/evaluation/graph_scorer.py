"""Read through the graphs themselves, for families whose processor is remote code."""

from collections.abc import Sequence

import numpy as np
from PIL.Image import Image

from vlmconvert.evaluation.said import Said
from vlmconvert.evaluation.scorers import Inputs, ScoredAnswer, Tap
from vlmconvert.families import Array, Role
from vlmconvert.modeldir.prompts import NO_CONTEXT
from vlmconvert.runtime.graph_session import GraphSession
from vlmconvert.runtime.sessions import Load


class GraphScorer(GraphSession):
    def __init__(self, load: Load, tap: Tap) -> None:
        super().__init__(load)
        self._tap = tap
        self.context = NO_CONTEXT

    def _run(self, name: str, inputs: Inputs, phase: str = "") -> list[Array]:
        run = super()._run
        if self._family.submodel(name).takes_tokens:
            return run(name, inputs, phase)
        return self._tap.call(name, inputs, lambda fed: run(name, fed, phase))

    def reply(self, text: str, images: Sequence[Image], most_tokens: int) -> Said:
        self.forget(self.context)
        answer = self.say(text, images, most_tokens)
        return Said(answer.text.strip(), answer.finished)

    def answer(self, text: str, images: Sequence[Image], most_tokens: int) -> ScoredAnswer:
        self.forget(self.context)
        return self.follow(text, images, self.say(text, images, most_tokens).tokens)

    def follow(self, text: str, images: Sequence[Image], tokens: list[int]) -> ScoredAnswer:
        step = self.embedded(text, images, tokens[:-1], self.context)
        request = self.request(Role.LANGUAGE)
        request.reset_state()
        inputs = self.language_inputs(request, step)
        self._tap.note(Role.LANGUAGE, inputs)
        logits = request.infer(inputs)["logits"][0, -len(tokens) :].copy()
        return ScoredAnswer(tokens, logits, self._features(step.rows[step.is_image]))

    def _features(self, rows: Array) -> Array:
        """Of the images' rows, what the source's encoder puts into the prompt too."""
        carried = self._family.carried
        if carried is None or not self._layouts:
            return rows
        is_feature = [~np.isin(np.arange(layout.rows), layout.separators) for layout in self._layouts]
        return rows[np.concatenate(is_feature), : rows.shape[1] // (1 + carried.feature_levels)]

    def decode(self, tokens: list[int]) -> str:
        return self.text.of(tokens)
