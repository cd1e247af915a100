"""The conversations with which a directory is tried."""

from dataclasses import dataclass

from PIL.Image import Image

from vlmconvert.core.images import shape_image
from vlmconvert.families import ImageLayout


@dataclass(frozen=True)
class Scenario:
    name: str
    text: str
    images: tuple[tuple[str, str], ...] = ()
    """The colour and the shape of each image to draw."""
    continues: bool = False
    fills: tuple[int, ImageLayout] | None = None
    """Pad the text until the prompt, with this image in it, has so many tokens."""


def ordinary_image() -> Image:
    """One that every family takes."""
    return shape_image("green", "square", (448, 448))


_ASK = "What colour is the shape?"
_RED = ("red", "circle")
_BLUE = ("blue", "square")
TEXT_ONLY = Scenario("text only", "Name a colour.")
ONE_IMAGE = Scenario("one image", _ASK, (_RED,))
SECOND_TURN = Scenario("a second turn", "And its form?", continues=True)
OTHER_IMAGE = Scenario("another image", _ASK, (_BLUE,))
TWO_IMAGES = Scenario("two images", "How do they differ?", (_RED, _BLUE))
AT_THE_LIMIT = Scenario("a prompt at the limit", _ASK, (_RED,))
