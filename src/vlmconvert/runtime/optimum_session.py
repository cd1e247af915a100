"""Talk to a model through optimum-intel."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from optimum.intel import OVModelForVisualCausalLM
from PIL.Image import Image

from vlmconvert.modeldir.generation_settings import ids_in
from vlmconvert.modeldir.prompts import NO_CONTEXT, Context, Message
from vlmconvert.runtime.lost_errors import keeping_errors
from vlmconvert.runtime.markup import AnswerText
from vlmconvert.runtime.processing import Processing
from vlmconvert.runtime.sessions import Answer, Load, Stopwatch, refuse_schema, rivals_in


def load_in_optimum(folder: Path, properties: dict[str, Any], trust_remote_code: bool, **options: Any) -> Any:
    properties = {"CACHE_DIR": "", **properties}  # on a GPU the default is a cache inside the model's directory
    return OVModelForVisualCausalLM.from_pretrained(
        folder, export=False, ov_config=properties, trust_remote_code=trust_remote_code, **options
    )


class _Streamer(transformers.TextStreamer):  # type: ignore[misc]
    def __init__(self, tokenizer: Any, text: AnswerText, on_text: Callable[[str], None] | None) -> None:
        super().__init__(tokenizer, skip_prompt=True)
        self._shows = text.shows
        self._on_text = on_text
        self.watch = Stopwatch()

    def put(self, value: Any) -> None:
        is_prompt = self.next_tokens_are_prompt
        if not is_prompt:
            self.watch.note_token()
        if is_prompt or self._shows(value.item()):
            super().put(value)

    def on_finalized_text(self, text: str, stream_end: bool = False) -> None:
        if self._on_text:
            self._on_text(text)


class OptimumSession:
    def __init__(self, load: Load) -> None:
        self._prompter = load.prompter
        self.codec = Processing(load.folder, load.prompter, load.trust_remote_code)
        self._tokenizer = self.codec.tokenizer
        self._text = AnswerText(self.codec, load.prompter, load.folder)
        properties = keeping_errors(load.properties, load.device)
        watch = Stopwatch()
        self._model = load_in_optimum(load.folder, properties, load.trust_remote_code, device=load.device_name)
        self.load_seconds = watch.elapsed_ms / 1000
        if not load.is_steered:
            stated = self._model.generation_config
            self._model.generation_config = transformers.GenerationConfig(
                eos_token_id=stated.eos_token_id, pad_token_id=stated.pad_token_id
            )
        self._embed = self._model.get_multimodal_embeddings
        self.forget()

    def constrain(self, json_schema: str | None) -> None:
        refuse_schema(json_schema)

    def forget(self, context: Context = NO_CONTEXT) -> None:
        self._messages: list[Message] = self._prompter.opening(context)
        self._context = context
        self._images: list[Image] = []

    def amend(self, answer: str) -> None:
        self._messages[-1] = self._prompter.message("assistant", answer)

    def say(
        self, text: str, images: Sequence[Image], max_new_tokens: int, on_text: Callable[[str], None] | None = None
    ) -> Answer:
        streamer = _Streamer(self._tokenizer, self._text, on_text)
        embedded_at = []
        lengths = []  # some families leave one id for all the rows of an image

        def embed(*arguments: Any, **options: Any) -> Any:
            embeddings = self._embed(*arguments, **options)
            embedded_at.append(streamer.watch.elapsed_ms)
            lengths.append(embeddings[0].shape[1])
            return embeddings

        self._model.get_multimodal_embeddings = embed
        awaited = 0 if self._images else self._context.images
        message = self._prompter.message("user", text, len(images) - awaited)
        inputs = self.codec.inputs([*self._messages, message], [*self._images, *images], text, self._model)
        self._messages.append(message)
        self._images += images
        output = self._model.generate(
            **inputs,
            max_new_tokens=max_new_tokens,
            do_sample=False,
            num_beams=1,
            num_return_sequences=1,
            return_dict_in_generate=True,
            output_logits=True,
            streamer=streamer,
        )
        tokens = output.sequences[0, inputs["input_ids"].shape[1] :].tolist()
        score = sum(
            torch.log_softmax(logits[0], -1)[id].item() for logits, id in zip(output.logits, tokens, strict=True)
        )
        answer = self._text.of(tokens)
        self._messages.append(self._prompter.message("assistant", answer))
        finished = tokens[-1] in ids_in(self._model.generation_config.eos_token_id)
        timing = streamer.watch.timing(embedded_at[0] if images and embedded_at else None)
        rivals = tuple(rivals_in(logits[0].numpy()) for logits in output.logits)
        return Answer(answer, tokens, score, lengths[0], finished, timing=timing, rivals=rivals)
