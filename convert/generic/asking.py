"""Ask a model's real processor what it makes of an image."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from vlmconvert.families import Size

QUESTION = "What is it?"


@dataclass(frozen=True)
class Processed:
    image: Image.Image
    inputs: dict[str, Any]
    """Its tensors for the image."""
    ids: list[int]


class Asker:
    def __init__(self, processor: Any) -> None:
        self.processor = processor
        self.tokenizer = processor.tokenizer
        message = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": QUESTION}]}
        self.prompt = processor.apply_chat_template([message], add_generation_prompt=True, tokenize=False)
        self.written: list[int] = self.tokenizer.encode(self.prompt, add_special_tokens=False)

    @property
    def settings(self) -> dict[str, Any]:
        """With the defaults that the classes hold."""
        own = {key: value for key, value in vars(self.processor).items() if type(value) in (int, float, bool, str)}
        own.pop("chat_template", None)
        return {**json.loads(self.processor.image_processor.to_json_string()), "processor": own}

    def ask(self, size: Size, changes: dict[str, Any] | None = None) -> Processed:
        image = _picture(size)
        with self._changed(changes or {}):
            outputs = dict(
                self.processor(text=[self.prompt], images=[image], add_special_tokens=False, return_tensors="pt")
            )
        ids = outputs.pop("input_ids")[0].tolist()
        tensors = {name: value for name, value in outputs.items() if hasattr(value, "shape")}
        return Processed(image, {name: value for name, value in tensors.items() if value.shape != (1, len(ids))}, ids)

    @contextlib.contextmanager
    def _changed(self, changes: dict[str, Any]) -> Iterator[None]:
        original = self.processor.image_processor
        self.processor.image_processor = type(original).from_dict(original.to_dict() | changes) if changes else original
        try:
            yield
        finally:
            self.processor.image_processor = original


def _picture(size: Size) -> Image.Image:
    """Blots of colour, and noise that shows the filter."""
    random = np.random.default_rng(size.width)
    blots = Image.fromarray(random.integers(0, 200, (7, 9, 3), np.uint8)).resize(size, Image.Resampling.BILINEAR)
    return Image.fromarray(np.asarray(blots) + random.integers(0, 56, (size.height, size.width, 3), np.uint8))
