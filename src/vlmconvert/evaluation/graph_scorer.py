"""Read through the graphs themselves, for families whose processor is remote code."""

from collections.abc import Sequence

import numpy as np
from PIL.Image import Image

from vlmconvert.evaluation.scorers import Inputs, ScoredAnswer, Tap
from vlmconvert.families import Array, LanguageStep, Role
from vlmconvert.runtime.graph_session import GraphSession
from vlmconvert.runtime.sessions import Load


class GraphScorer(GraphSession):
    def __init__(self, load: Load, tap: Tap) -> None:
        super().__init__(load)
        self._tap = tap

    def _run(self, name: str, inputs: Inputs, phase: str = "") -> Array:
        run = super()._run
        if self._family.submodel(name).takes_tokens:
            return run(name, inputs, phase)
        return self._tap.call(name, inputs, lambda fed: [run(name, fed, phase)])[0]

    def answer(self, text: str, images: Sequence[Image], most_tokens: int) -> ScoredAnswer:
        self.forget()
        return self.follow(text, images, self.say(text, images, most_tokens).tokens)

    def follow(self, text: str, images: Sequence[Image], tokens: list[int]) -> ScoredAnswer:
        rows, positions, is_image = self.embedded(text, images, tokens[:-1])
        request = self.language("")
        request.reset_state()
        inputs = self.language_inputs(request, LanguageStep(rows, positions, is_image, np.ones(len(rows))))
        self._tap.note(Role.LANGUAGE, inputs)
        return ScoredAnswer(tokens, request.infer(inputs)["logits"][0, -len(tokens) :].copy(), rows[is_image])

    def decode(self, tokens: list[int]) -> str:
        return self.codec.decode(tokens)
