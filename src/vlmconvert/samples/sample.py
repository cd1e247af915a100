"""One prompt with its images."""

import functools
import hashlib
import heapq
import random
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from PIL.Image import Image

from vlmconvert.core.errors import UsageError, VlmconvertError
from vlmconvert.core.images import open_image
from vlmconvert.modeldir.prompts import NO_CONTEXT, Context

T = TypeVar("T")
DEFAULT_PROMPT = "Describe this picture."
NONE_HELD_OUT = "Every calibration sample is also a probe. A model must not be scored on its calibration samples."


def _pixel_hash(image: Image) -> str:
    return hashlib.sha256(f"{image.size}".encode() + image.tobytes()).hexdigest()


@dataclass(frozen=True)
class ImageFacts:
    size: tuple[int, int]
    pixel_hash: str


def facts_of(path: Path) -> ImageFacts:
    """Refuses an image that cannot be read. A file that many samples share is decoded once."""
    try:
        status = path.stat()
    except OSError as error:
        raise UsageError(f"The image {path} cannot be read: {error.strerror}.", "Check the path.") from error
    if not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
        message = f"{path} is a pipe or a device, and the image of a sample is read more than once."
        raise UsageError(message, "Save the image to a file.")
    return _facts_at(path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@functools.lru_cache(maxsize=1 << 16)
def _facts_at(path: Path, *version: int) -> ImageFacts:
    image = open_image(path)
    return ImageFacts(image.size, _pixel_hash(image))


@dataclass(frozen=True)
class Sample:
    name: str
    prompt: str
    images: tuple[Path, ...] = ()
    answers: tuple[str, ...] = ()
    """The answers that count as right."""
    context: Context = NO_CONTEXT
    choices: tuple[str, ...] = ()
    """The options that the prompt lists, from A on."""

    def open_images(self) -> list[Image]:
        """Readings are cached by the sample's identity, so the images must still be the ones that gave it."""
        images = [open_image(path) for path in self.images]
        for path, image, known in zip(self.images, images, self.image_hashes, strict=True):
            if _pixel_hash(image) != known:
                raise VlmconvertError(f"{path} changed while it was in use.", "Run the command again.")
        return images

    @functools.cached_property
    def image_hashes(self) -> tuple[str, ...]:
        """The hashes of the pixels, so that a copy under another name or in another lossless format is recognised."""
        return tuple(facts_of(path).pixel_hash for path in self.images)

    @property
    def identity(self) -> str:
        asked = self.prompt, self.image_hashes, *([self.context] if self.context else [])
        return hashlib.sha256(ascii(asked).encode()).hexdigest()[:24]


def held_out(samples: list[Sample], probes: list[Sample]) -> list[Sample]:
    """The samples that share no image with a probe, and that are not a probe's text."""
    taken = {mark for probe in probes for mark in probe.image_hashes or (probe.prompt,)}
    return [sample for sample in samples if taken.isdisjoint(sample.image_hashes or (sample.prompt,))]


def seeded_sample(items: Iterable[T], count: int) -> list[T]:
    """Always the same of so many items, in their order. No more than `count` are held at once."""
    chance = random.Random(0)
    chosen = heapq.nsmallest(count, enumerate(items), key=lambda _: chance.random())
    return [item for _, item in sorted(chosen, key=lambda entry: entry[0])]


def room_for_answers(samples: Iterable[Sample]) -> int:
    """In tokens. No tokenizer needs more than one for a byte, and most then leave room for markup beside the text."""
    return max((len(answer.encode()) + 16 for sample in samples for answer in sample.answers), default=0)
