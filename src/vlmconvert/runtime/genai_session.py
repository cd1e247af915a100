"""Talk to a model through OpenVINO GenAI."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import openvino
import openvino_genai as genai
from PIL.Image import Image

from vlmconvert.modeldir.prompts import NO_CONTEXT, Codec, Context
from vlmconvert.runtime.codecs import GenAICodec
from vlmconvert.runtime.lost_errors import keeping_errors
from vlmconvert.runtime.markup import AnswerText
from vlmconvert.runtime.sessions import Answer, Load, Stopwatch


class _Recorder(genai.StreamerBase):  # type: ignore[misc]
    """A result holds text only; the ids come through a streamer."""

    def __init__(self, tokenizer: Any, text: AnswerText, on_text: Callable[[str], None] | None) -> None:
        super().__init__()
        self.tokens: list[int] = []
        self.watch = Stopwatch()
        self._shows = text.shows
        self._text = genai.TextStreamer(tokenizer, on_text, {"skip_special_tokens": False}) if on_text else None

    def write(self, token: int | list[int]) -> Any:
        for id in token if isinstance(token, list) else [token]:
            self.tokens.append(id)
            self.watch.note_token()
            if self._text and self._shows(id):
                self._text.write(id)
        return genai.StreamingStatus.RUNNING

    def end(self) -> None:
        if self._text:
            self._text.end()


def greedy(config: Any, load: Load, max_new_tokens: int, json_schema: str | None) -> Any:
    """From the directory's generation config."""
    if not load.is_steered:
        stops = config.stop_token_ids
        config = genai.GenerationConfig()
        config.stop_token_ids = stops
    config.max_new_tokens = max_new_tokens
    config.min_new_tokens = min(config.min_new_tokens, max_new_tokens)
    config.do_sample = False
    config.num_beams = 1
    config.num_return_sequences = 1
    config.logprobs = 1
    if json_schema:
        config.structured_output_config = genai.StructuredOutputConfig(json_schema=json_schema)
    return config


class GenAISession:
    def __init__(self, load: Load) -> None:
        backend = {"ATTENTION_BACKEND": load.backend.value} if load.backend else {}
        properties = keeping_errors(load.properties, load.device)
        watch = Stopwatch()
        self._pipeline = genai.VLMPipeline(load.folder, load.device_name, **backend, **properties)
        self.load_seconds = watch.elapsed_ms / 1000
        self._prompter = load.prompter
        self._load = load
        self._served_template = load.served_template
        self._tokenizer = self._pipeline.get_tokenizer()
        self.codec: Codec = GenAICodec(self._tokenizer)
        self._text = AnswerText(self.codec, load.prompter, load.folder)
        self._json_schema: str | None = None
        self.forget()

    def forget(self, context: Context = NO_CONTEXT) -> None:
        self._history = genai.ChatHistory(
            self._prompter.opening(Context(context.system) if context.images else context)
        )
        self._earlier_turns = context.turns if context.images else ()
        self._served_images: list[Any] = []

    def constrain(self, json_schema: str | None) -> None:
        self._json_schema = json_schema

    def amend(self, answer: str) -> None:
        self._history.pop()
        self._history.append({"role": "assistant", "content": answer})

    def _generate(self, text: str, images: list[Any], config: Any, recorder: _Recorder) -> Any:
        if self._served_template is None:
            self._history.append({"role": "user", "content": text})
            return self._pipeline.generate(self._history, images=images, generation_config=config, streamer=recorder)
        # OVMS joins the parts of a message with line ends, applies the template itself, and passes the whole prompt.
        tags = [f"<ov_genai_image_{len(self._served_images) + number}>" for number in range(len(images))]
        self._served_images += images
        self._history.append({"role": "user", "content": "\n".join([*tags, text])})
        prompt = self._tokenizer.apply_chat_template(self._history, True, self._served_template)
        config.apply_chat_template = False
        return self._pipeline.generate(prompt, images=self._served_images, generation_config=config, streamer=recorder)

    def _catch_up(self, images: Sequence[Image]) -> Sequence[Image]:
        """Put the context's turns, since a history takes images only for its newest message. Return the rest."""
        turns = self._earlier_turns
        self._earlier_turns = ()
        for turn in turns:
            self.say(turn.prompt, images[: turn.images], 1)
            self.amend(turn.answer)
            images = images[turn.images :]
        return images

    def say(
        self, text: str, images: Sequence[Image], max_new_tokens: int, on_text: Callable[[str], None] | None = None
    ) -> Answer:
        images = self._catch_up(images)
        config = greedy(self._pipeline.get_generation_config(), self._load, max_new_tokens, self._json_schema)
        recorder = _Recorder(self._tokenizer, self._text, on_text)
        tensors = [openvino.Tensor(np.array(image)) for image in images]
        try:
            result = self._generate(text, tensors, config, recorder)
        except RuntimeError as error:
            if "isnan(logits" not in str(error):  # how GenAI's sampler meets scores that are not numbers
                raise
            return Answer("", recorder.tokens, math.nan, 0, finished=False)
        # The detokenizer of another tool's directory drops the markup from the result's own text.
        answer = self._text.of(recorder.tokens)
        self._history.append({"role": "assistant", "content": answer})
        stopped = result.finish_reasons[0] == genai.GenerationFinishReason.STOP
        counters = result.perf_metrics
        timing = recorder.watch.timing(counters.get_prepare_embeddings_duration().mean if images else None)
        return Answer(
            answer, recorder.tokens, result.scores[0], counters.get_num_input_tokens(), stopped, timing=timing
        )
