"""The images of the built-in samples."""

import importlib.metadata
import random
from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageEnhance, ImageFont, ImageOps

from vlmconvert.core.images import open_image

EDGE = 448
Box = tuple[float, float, float, float]


def canvas(colour: str = "white") -> tuple[Image.Image, ImageDraw.ImageDraw]:
    image = Image.new("RGB", (EDGE, EDGE), colour)
    return image, ImageDraw.Draw(image)


def write(draw: ImageDraw.ImageDraw, centre: tuple[float, float], text: str, size: int, colour: str = "black") -> None:
    draw.text(centre, text, colour, ImageFont.load_default(size), anchor="mm", align="center")


def figure(draw: ImageDraw.ImageDraw, shape: str, colour: str, box: Box) -> None:
    left, top, right, bottom = box
    middle = (left + right) / 2
    centre = (top + bottom) / 2
    corners = {
        "triangle": [(middle, top), (right, bottom), (left, bottom)],
        "diamond": [(middle, top), (right, centre), (middle, bottom), (left, centre)],
        "square": [(left, top), (right, top), (right, bottom), (left, bottom)],
    }
    if shape == "circle":
        draw.ellipse(box, colour)
    else:
        draw.polygon(corners[shape], colour)


def figures(items: Sequence[tuple[str, str]], background: str = "white", columns: int | None = None) -> Image.Image:
    """Each item is a colour and a shape. They stand in a grid."""
    image, draw = canvas(background)
    columns = columns or len(items)
    rows = -(-len(items) // columns)
    reach = 0.32 * EDGE / max(columns, rows)
    for index, (colour, shape) in enumerate(items):
        x = (index % columns + 0.5) * EDGE / columns
        y = (index // columns + 0.5) * EDGE / rows
        figure(draw, shape, colour, (x - reach, y - reach, x + reach, y + reach))
    return image


def sign(text: str, size: int, ink: str = "black", paper: str = "white") -> Image.Image:
    image, draw = canvas(paper)
    draw.rectangle((16, 16, EDGE - 16, EDGE - 16), outline=ink, width=4)
    write(draw, (EDGE / 2, EDGE / 2), text, size, ink)
    return image


def bar_chart(title: str, bars: dict[str, int], colour: str) -> Image.Image:
    image, draw = canvas()
    floor = EDGE - 60
    width = (EDGE - 60) / len(bars)
    write(draw, (EDGE / 2, 30), title, 28)
    for index, (label, value) in enumerate(bars.items()):
        x = 40 + (index + 0.5) * width
        top = floor - 280 * value / max(bars.values())
        draw.rectangle((x - width / 3, top, x + width / 3, floor), colour)
        write(draw, (x, top - 16), str(value), 22)
        write(draw, (x, floor + 24), label, 22)
    draw.line([(36, 70), (36, floor), (EDGE - 16, floor)], "black", 2)
    return image


def house() -> Image.Image:
    image, draw = canvas("skyblue")
    draw.rectangle((0, 330, EDGE, EDGE), "forestgreen")
    figure(draw, "circle", "gold", (340, 30, 420, 110))
    figure(draw, "square", "wheat", (110, 210, 300, 370))
    figure(draw, "triangle", "firebrick", (90, 100, 320, 210))
    figure(draw, "square", "saddlebrown", (180, 285, 230, 370))
    return image


def photograph(name: str) -> Image.Image:
    """One of the two that scikit-learn installs, `flower` or `china`. Importing it would take a second."""
    path = importlib.metadata.distribution("scikit-learn").locate_file(f"sklearn/datasets/images/{name}.jpg")
    return open_image(Path(str(path)))


def part_of(image: Image.Image, chance: random.Random) -> Image.Image:
    edge = chance.randint(min(image.size) // 3, min(image.size))
    left = chance.randint(0, image.width - edge)
    top = chance.randint(0, image.height - edge)
    part = image.resize((EDGE, EDGE), box=(left, top, left + edge, top + edge))
    return ImageEnhance.Brightness(ImageOps.mirror(part) if chance.random() < 0.5 else part).enhance(
        chance.uniform(0.7, 1.3)
    )
