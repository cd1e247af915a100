"""One prompt with its images."""

import functools
import hashlib
from dataclasses import dataclass
from pathlib import Path

from PIL.Image import Image

from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.images import open_image

DEFAULT_PROMPT = "Describe this picture."
MOST_SAMPLES = 2000
NONE_HELD_OUT = "Every calibration sample is also a probe, and a model is not scored on what it was calibrated on."


def _pixel_hash(image: Image) -> str:
    return hashlib.sha256(f"{image.size}".encode() + image.tobytes()).hexdigest()


@dataclass(frozen=True)
class Sample:
    name: str
    prompt: str
    images: tuple[Path, ...] = ()
    answers: tuple[str, ...] = ()
    """Those that count as right."""

    def open_images(self) -> list[Image]:
        """Readings are cached by the sample's identity, so the images must still be the ones that gave it."""
        images = [open_image(path) for path in self.images]
        for path, image, known in zip(self.images, images, self.image_hashes, strict=True):
            if _pixel_hash(image) != known:
                raise VlmconvertError(f"{path} changed while it was in use.", "Run the command again.")
        return images

    @functools.cached_property
    def image_hashes(self) -> tuple[str, ...]:
        """Of the pixels, so a copy under another name or in another lossless format is recognised."""
        return tuple(_pixel_hash(open_image(path)) for path in self.images)

    @property
    def identity(self) -> str:
        return hashlib.sha256(ascii((self.prompt, self.image_hashes)).encode()).hexdigest()[:24]


def held_out(samples: list[Sample], probes: list[Sample]) -> list[Sample]:
    """The samples that share no image with a probe, and that are not a probe's text."""
    taken = {mark for probe in probes for mark in probe.image_hashes or (probe.prompt,)}
    return [sample for sample in samples if taken.isdisjoint(sample.image_hashes or (sample.prompt,))]
