"""Several requests in flight in one GenAI pipeline."""

import itertools
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
import openvino
import openvino_genai as genai

from vlmconvert.runtime.codecs import GenAICodec
from vlmconvert.runtime.genai_session import greedy
from vlmconvert.runtime.lost_errors import keeping_errors
from vlmconvert.runtime.markup import AnswerText
from vlmconvert.runtime.questions import Question
from vlmconvert.runtime.sessions import Answer, Load, Stopwatch


@dataclass(frozen=True)
class Running:
    handle: Any

    @property
    def has_ended(self) -> bool:
        return bool(self.handle.get_status() != genai.GenerationStatus.RUNNING)


class GenAIBatch:
    def __init__(self, load: Load) -> None:
        scheduler = genai.SchedulerConfig()
        scheduler.max_num_batched_tokens = sys.maxsize  # as in VLMPipeline: some graphs need a prompt whole
        properties = keeping_errors(load.properties, load.device)
        watch = Stopwatch()
        self._pipeline = genai.ContinuousBatchingPipeline(load.folder, scheduler, load.device_name, properties)
        self.load_seconds = watch.elapsed_ms / 1000
        self.codec = GenAICodec(self._pipeline.get_tokenizer())
        self._load = load
        self._text = AnswerText(self.codec, load.prompter, load.folder)
        self._numbers = itertools.count()

    def begin(self, question: Question) -> Running:
        config = greedy(self._pipeline.get_config(), self._load, question.max_new_tokens, question.json_schema)
        images = [openvino.Tensor(np.array(self._load.scaled(image.pixels))) for image in question.images]
        return Running(self._pipeline.add_request(next(self._numbers), question.text, images, config))

    def step(self) -> None:
        if self._pipeline.has_non_finished_requests():
            self._pipeline.step()

    def answer(self, running: Running) -> Answer:
        if running.handle.get_status() != genai.GenerationStatus.FINISHED:
            raise MemoryError("GenAI has no room in its KV cache")
        (output,) = running.handle.read_all()
        tokens = output.generated_ids
        stopped = output.finish_reason == genai.GenerationFinishReason.STOP
        prompt_tokens = running.handle.get_perf_metrics().get_num_input_tokens()
        return Answer(self._text.of(tokens), tokens, output.score, prompt_tokens, stopped)
