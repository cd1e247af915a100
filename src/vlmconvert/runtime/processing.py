"""Turn a conversation into a model's inputs with a transformers processor."""

from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import ImageOps
from PIL.Image import Image

from vlmconvert.core.wording import shortened
from vlmconvert.modeldir.prompts import Message, Prompter
from vlmconvert.runtime.codecs import TransformersCodec
from vlmconvert.runtime.scenarios import ordinary_image
from vlmconvert.runtime.sessions import Unsupported


class Processing(TransformersCodec):
    def __init__(self, folder: Path, prompter: Prompter, trust_remote_code: bool) -> None:
        self.prompter = prompter
        if prompter.family.default_preprocessor:  # no processor joins the two
            self.processor = transformers.AutoImageProcessor.from_pretrained(
                folder, trust_remote_code=trust_remote_code
            )
            super().__init__(transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=trust_remote_code))
        else:
            self.processor = transformers.AutoProcessor.from_pretrained(folder, trust_remote_code=trust_remote_code)
            super().__init__(getattr(self.processor, "tokenizer", self.processor))
        if not getattr(self.processor, "chat_template", None):
            # Without one on the processor, optimum-intel writes a prompt of its own, which lacks the system message.
            self.processor.chat_template = self.tokenizer.chat_template or prompter.family.default_template

    def render(self, messages: list[Message], *, generation_prompt: bool = True) -> str:
        owner = self.processor if self.prompter.takes_parts else self.tokenizer
        prompt = str(owner.apply_chat_template(messages, add_generation_prompt=generation_prompt, tokenize=False))
        carried = self.prompter.family.carried
        return carried.frame.with_gaps(prompt) if carried else prompt

    def _lacks_start(self, prompt: str) -> bool:
        return not (self.tokenizer.bos_token and prompt.startswith(self.tokenizer.bos_token))

    def inputs(self, messages: list[Message], images: list[Image], text: str, model: Any) -> Any:
        """`text` is the last message's. For a family with remote code, optimum-intel's `model` knows the way."""
        try:
            return self._prepared(messages, images, text, model)
        except (ValueError, TypeError, ArithmeticError, RuntimeError) as error:
            if not images:
                raise
            self._prepared(messages, [ordinary_image()] * len(images), text, model)  # raises if the model is at fault
            raise Unsupported(f"the model's processor refuses the image ({shortened(error, 120)})") from error

    def _prepared(self, messages: list[Message], images: list[Image], text: str, model: Any) -> Any:
        if self.prompter.takes_parts:
            prompt = self.render(messages)
            special = self._lacks_start(prompt)
            family = self.prompter.family
            if not images and (family.carried or family.processor_needs_image):
                return self.tokenizer(prompt, add_special_tokens=special, return_tensors="pt")
            inputs = self.processor(text=prompt, images=images or None, add_special_tokens=special, return_tensors="pt")
            return inputs.to(torch.float32)  # Llama 4's pixels come in bf16
        if len(messages) > 1 or len(images) > 1:
            raise Unsupported("optimum-intel prepares one message and one image for a family with remote code")
        if self.prompter.family.pads_to_square:
            images = [ImageOps.pad(image, (max(image.size),) * 2, color=(127, 127, 127)) for image in images]
        return model.preprocess_inputs(text, next(iter(images), None), self.processor, self.tokenizer, model.config)
