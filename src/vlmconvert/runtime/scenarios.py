"""The conversations with which a directory is tried."""

from dataclasses import dataclass

from PIL import ImageDraw
from PIL.Image import Image

from vlmconvert.core.images import shape_image
from vlmconvert.families import ImageLayout, Size


@dataclass(frozen=True)
class Scenario:
    name: str
    text: str
    images: tuple[tuple[str, str], ...] = ()
    """The colour and the shape of each image to draw."""
    continues: bool = False
    fills: tuple[int, ImageLayout] | None = None
    """Pad the text until the prompt, with this image in it, has so many tokens."""
    sizes: tuple[Size, ...] = ()
    """For images of their own sizes. These get fine lines too, as print has, which show how they are scaled."""
    last_answer: str | None = None
    """Stands for the answer before it, so that every path reads the same conversation."""
    is_scaled_first: bool = True

    def draw(self, usual_size: Size) -> list[Image]:
        if not self.sizes:
            return [shape_image(colour, shape, usual_size) for colour, shape in self.images]
        return [_ruled(shape_image(*look, size)) for look, size in zip(self.images, self.sizes, strict=True)]


def _ruled(image: Image) -> Image:
    draw = ImageDraw.Draw(image)
    for y in range(2, image.height * 2 // 3, 7):
        draw.line((0, y, image.width // 3, y), "black")
    return image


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

COMPARED_TOKENS = 20
_WIDE = Size(592, 126)
_TALL = Size(130, 450)
SMALL = Size(32, 32)
"""It fits one tile of any model. Scaling by a power of two gives the same size in 32 and in 64 bits."""
OBLONG = Scenario("an oblong image", "Describe this image in detail.", (_RED,), sizes=(_WIDE,))
LATER_TURN = Scenario(
    "a second turn", "And describe this one.", (_BLUE,), continues=True, sizes=(SMALL,), last_answer="A red circle."
)
COMPARED = (
    Scenario("no image", "Describe a walk through a forest."),
    OBLONG,
    LATER_TURN,
    Scenario("two images", "Describe the first image, then the second.", (_BLUE, _RED), sizes=(_TALL, SMALL)),
)
"""Those on which the paths are compared. Narrow images keep the tiles few, and their sides lie on no usual grid."""
NOT_SCALED = "an image that is not scaled first"
