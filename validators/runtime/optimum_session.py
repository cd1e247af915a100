"""Talk to a model through optimum-intel."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import transformers
from optimum.intel import OVModelForVisualCausalLM
from PIL.Image import Image

from vlmconvert.validators.prompts import Codec, Message
from vlmconvert.validators.runtime.sessions import Answer, Load, Unsupported


class _Streamer(transformers.TextStreamer):  # type: ignore[misc]
    def __init__(self, tokenizer: Any, on_text: Callable[[str], None]) -> None:
        super().__init__(tokenizer, skip_prompt=True, skip_special_tokens=True)
        self._on_text = on_text

    def on_finalized_text(self, text: str, stream_end: bool = False) -> None:
        self._on_text(text)


class OptimumSession:
    def __init__(self, load: Load) -> None:
        trust = {"trust_remote_code": load.trust_remote_code}
        self._prompter = load.prompter
        self._processor = transformers.AutoProcessor.from_pretrained(load.folder, **trust)
        self._tokenizer = getattr(self._processor, "tokenizer", self._processor)
        # On a GPU the default is a cache inside the model's directory.
        properties = {"CACHE_DIR": "", **load.properties}
        self._model = OVModelForVisualCausalLM.from_pretrained(
            load.folder, device=load.device, export=False, ov_config=properties, **trust
        )
        self.codec: Codec = self
        self.forget()

    def render(self, messages: list[Message], *, generation_prompt: bool = True) -> str:
        owner = self._processor if getattr(self._processor, "chat_template", None) else self._tokenizer
        return str(owner.apply_chat_template(messages, add_generation_prompt=generation_prompt, tokenize=False))

    def encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=self._lacks_start(text)))

    def _lacks_start(self, prompt: str) -> bool:
        return not (self._tokenizer.bos_token and prompt.startswith(self._tokenizer.bos_token))

    def forget(self) -> None:
        self._messages: list[Message] = []
        self._images: list[Image] = []

    def _inputs(self, text: str) -> Any:
        if self._prompter.takes_parts:
            prompt = self.render(self._messages)
            special = self._lacks_start(prompt)
            return self._processor(
                text=prompt, images=self._images or None, add_special_tokens=special, return_tensors="pt"
            )
        if len(self._messages) > 1 or len(self._images) > 1:
            raise Unsupported("optimum-intel prepares one turn and one image for a family with remote code")
        image, config = next(iter(self._images), None), self._model.config
        return self._model.preprocess_inputs(text, image, self._processor, self._tokenizer, config)

    def say(
        self, text: str, images: Sequence[Image], max_new_tokens: int, on_text: Callable[[str], None] | None = None
    ) -> Answer:
        self._messages.append(self._prompter.message("user", text, len(images)))
        self._images += images
        inputs = self._inputs(text)
        output = self._model.generate(
            **inputs,
            max_new_tokens=max_new_tokens,
            do_sample=False,
            num_beams=1,
            return_dict_in_generate=True,
            output_logits=True,
            streamer=_Streamer(self._tokenizer, on_text) if on_text else None,
        )
        prompt_tokens = inputs["input_ids"].shape[1]
        tokens = output.sequences[0, prompt_tokens:].tolist()
        score = sum(
            torch.log_softmax(logits[0], -1)[id].item() for logits, id in zip(output.logits, tokens, strict=True)
        )
        answer = self._tokenizer.decode(tokens, skip_special_tokens=True)
        self._messages.append(self._prompter.message("assistant", answer))
        stops = self._model.generation_config.eos_token_id
        return Answer(
            answer, tokens, score, prompt_tokens, tokens[-1] in (stops if isinstance(stops, list) else [stops])
        )
