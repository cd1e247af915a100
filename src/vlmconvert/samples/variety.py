"""Further calibration samples: documents, charts, screens and scenes, with many kinds of question."""

import itertools
import math
import random
from collections.abc import Iterator

from PIL import ImageFilter, ImageOps
from PIL.Image import Image

from vlmconvert.samples import drawing
from vlmconvert.samples.drawing import EDGE, canvas, figure, write

_INKS = ("black", "navy", "darkred", "darkgreen", "indigo", "saddlebrown")
_PAPERS = ("white", "white", "ivory", "gainsboro", "lightyellow", "aliceblue")
_PAINTS = ("red", "blue", "green", "yellow", "orange", "violet", "brown", "grey", "pink", "cyan", "white", "black")
_GOODS = (
    "Coffee",
    "Bread",
    "Milk",
    "Batteries",
    "Soap",
    "Notebook",
    "Rice",
    "Socks",
    "Cable",
    "Honey",
    "Stamps",
    "Paint",
)
_PLACES = ("Oslo", "Lima", "Cairo", "Delhi", "Quito", "Perth", "Seoul", "Porto", "Dakar", "Hanoi")
_MEASURES = ("Visitors", "Temperature", "Market share", "Energy use", "Test scores", "Orders per week")
_BUTTONS = ("Sign in", "Cancel", "Settings", "Search", "Add to basket", "Help", "Download", "Next page", "Delete")
_PAGES = (
    "def mean(values):\n    total = sum(values)\n    return total / len(values)",
    "3x + 7 = 22\nx = ?\nArea = pi * r * r",
    "Flat to rent\n2 rooms, balcony\n850 a month\nCall after 6 pm",
    "Take one tablet\ntwice a day with water.\nKeep away from children.",
    "Concert in the park\nSaturday 14 June, 8 pm\nFree entry",
    "Error 404\nThe page was not found.\nGo back and try again.",
    "Bienvenue\nLa gare est a gauche\nSortie de secours",
    "Bees visit flowers to collect\nnectar, and carry pollen from\none plant to the next.",
)
_ABOUT_TEXT = (
    "Transcribe all the text.",
    "What kind of document is this, and what does it tell the reader?",
    "Extract the information as JSON.",
    "What is written here? Explain what it means.",
    "Turn this into a Markdown table.",
    "Which is the largest number here? Give your reasons.",
    "Summarize the content in a few sentences.",
)
_ABOUT_CHARTS = (
    "What does the graph show? Discuss the trend.",
    "Analyse the data in this figure.",
    "Write a short report on this diagram.",
    "Which value is highest and which is lowest?",
    "What are the title, the labels and the colours?",
)
_ABOUT_SCENES = (
    "Can you describe this image?",
    "What objects are there, and where is each of them?",
    "Write alt text for this picture.",
    "What is the mood of the scene, and what time of day could it be?",
    "Describe the foreground and the background.",
    "Is there a person or an animal here? Say what you see.",
    "Which colours are used? Describe the composition.",
    "What is going on here?",
)
_TEXTS = (
    "What are the main causes of inflation?",
    "Write a short poem about the sea at night.",
    "Translate into French and into Spanish: The shop opens at nine, and I would like two tickets.",
    "How do vaccines work?",
    "Plan a weekend in Rome for two people.",
    "Write an SQL query that counts the orders of each customer, and explain it.",
    "Tell me a story about a robot who learns to paint.",
    "Anna has 24 stickers and gives a third of them away. How many are left? Think step by step.",
    "List five tips for sleeping better.",
    "What is the difference between a planet and a star?",
    "Erkläre in wenigen Sätzen, wie ein Fahrrad funktioniert.",
    "请介绍一下长城的历史。",
    "Describe a busy street market as if you were standing in it.",
    "My laptop does not start. What should I check?",
    "Give arguments for and against working from home.",
    "What happened in the Industrial Revolution?",
    "How do elephants live, and what do they eat?",
    "Write a product description for a wooden kitchen table.",
    "Explain the rules of football to a child.",
    "What makes a good portrait painting?",
)


def _table(chance: random.Random) -> Image:
    image, draw = canvas(chance.choice(_PAPERS))
    ink = chance.choice(_INKS)
    prices = {name: chance.randint(50, 4000) / 100 for name in chance.sample(_GOODS, chance.randint(2, 5))}
    write(draw, (EDGE / 2, 40), f"{chance.choice(_PLACES)} Store, bill {chance.randint(100, 9999)}", 28, ink)
    for line, (name, price) in enumerate([*prices.items(), ("Total", sum(prices.values()))]):
        top = 90 + 55 * line
        draw.line([(30, top), (EDGE - 30, top)], ink)
        write(draw, (130, top + 28), name, 26, ink)
        write(draw, (340, top + 28), f"{price:.2f}", 26, ink)
    return image


def _page(chance: random.Random) -> Image:
    image, draw = canvas(chance.choice(_PAPERS))
    write(draw, (EDGE / 2, EDGE / 2), chance.choice(_PAGES), chance.randint(24, 30), chance.choice(_INKS))
    return image.rotate(chance.uniform(-8, 8), fillcolor=chance.choice(_PAINTS))


def _screen(chance: random.Random) -> Image:
    image, draw = canvas(chance.choice(_PAPERS))
    draw.rectangle((0, 0, EDGE, 64), chance.choice(_INKS))
    write(draw, (EDGE / 2, 32), f"Travel to {chance.choice(_PLACES)}", 28, "white")
    for line, label in enumerate(chance.sample(_BUTTONS, 4)):
        top = 96 + 84 * line
        draw.rounded_rectangle((70, top, EDGE - 70, top + 60), 14, chance.choice(_PAPERS), "black", 2)
        write(draw, (EDGE / 2, top + 30), label, 26)
    return image


def _lines(chance: random.Random) -> Image:
    image, draw = canvas()
    write(draw, (EDGE / 2, 28), chance.choice(_MEASURES), 28)
    draw.line([(50, 60), (50, 390), (430, 390)], "black", 2)
    first_year = chance.randint(1990, 2020)
    for step in range(5):
        write(draw, (80 + 80 * step, 412), str(first_year + step), 20)
        write(draw, (26, 390 - 75 * step), str(20 * step), 20)
    for colour in chance.sample(_INKS, chance.randint(1, 3)):
        draw.line([(80 + 80 * step, chance.randint(80, 370)) for step in range(5)], colour, 4)
    return image


def _pie(chance: random.Random) -> Image:
    image, draw = canvas()
    write(draw, (EDGE / 2, 28), chance.choice(_MEASURES), 28)
    cuts = [0, *sorted(chance.sample(range(10, 100, 10), 3)), 100]
    for (start, end), place, colour in zip(
        itertools.pairwise(cuts), chance.sample(_PLACES, 4), chance.sample(_PAINTS, 4), strict=True
    ):
        draw.pieslice((104, 124, 344, 364), 3.6 * start, 3.6 * end, colour, "black")
        angle = math.pi * (start + end) / 100
        write(draw, (224 + 170 * math.cos(angle), 244 + 160 * math.sin(angle)), f"{place}\n{end - start}%", 20)
    return image


def _landscape(chance: random.Random) -> Image:
    image, draw = canvas(chance.choice(("lightblue", "midnightblue", "salmon", "lightgrey")))
    horizon = chance.randint(220, 320)
    left = chance.randint(20, 360)
    figure(draw, "circle", chance.choice(("white", "yellow", "orange")), (left, 30, left + 60, 90))
    for left in chance.sample(range(-80, 360), chance.randint(0, 3)):
        figure(draw, "triangle", "slategrey", (left, chance.randint(90, 180), left + 240, horizon))
    draw.rectangle((0, horizon, EDGE, EDGE), chance.choice(("seagreen", "khaki", "royalblue", "dimgrey", "snow")))
    for left in chance.sample(range(400), chance.randint(1, 4)):
        figure(draw, "square", "brown", (left + 24, horizon, left + 36, horizon + 40))
        figure(draw, chance.choice(("circle", "triangle")), "darkgreen", (left, horizon - 70, left + 60, horizon + 5))
    left = chance.randint(20, 280)
    draw.rounded_rectangle((left, 370, left + 140, 415), 16, chance.choice(_PAINTS))
    for wheel in (left + 14, left + 96):
        figure(draw, "circle", "black", (wheel, 400, wheel + 30, 430))
    return image


def _shapes(chance: random.Random) -> Image:
    image, draw = canvas(chance.choice(_PAINTS))
    for _ in range(chance.randint(2, 5)):
        size = chance.randint(60, 220)
        left, top = chance.sample(range(EDGE - size), 2)
        shape = chance.choice(("circle", "square", "triangle", "diamond"))
        figure(draw, shape, chance.choice(_PAINTS), (left, top, left + size, top + size))
    return image


def _altered_photograph(chance: random.Random) -> Image:
    part = drawing.part_of(drawing.photograph("china"), chance)
    tinted = ImageOps.colorize(part.convert("L"), chance.choice(_INKS), "white", chance.choice(_PAINTS))
    return chance.choice((part, tinted, part.filter(ImageFilter.GaussianBlur(3))))


def varied_samples() -> Iterator[tuple[str, list[Image]]]:
    """Prompts with their images, without end."""
    chance = random.Random(1)
    about_text, about_charts, about_scenes, texts = map(
        itertools.cycle, (_ABOUT_TEXT, _ABOUT_CHARTS, _ABOUT_SCENES, _TEXTS)
    )
    while True:
        yield next(about_text), [_table(chance)]
        yield next(texts), []
        yield next(about_scenes), [_landscape(chance)]
        yield next(about_charts), [chance.choice((_lines, _pie))(chance)]
        yield next(texts), []
        yield next(about_scenes), [_altered_photograph(chance)]
        yield next(about_text), [chance.choice((_page, _page, _screen))(chance)]
        yield next(about_scenes), [_shapes(chance)]
        yield next(texts), []
