"""The probes and the calibration samples that need no download. The two sets share no image and no prompt."""

import itertools
import random
from collections.abc import Iterable, Iterator
from pathlib import Path

from PIL import ImageOps
from PIL.Image import Image

from vlmconvert.samples import drawing
from vlmconvert.samples.drawing import bar_chart, figures, photograph, sign
from vlmconvert.samples.sample import Sample
from vlmconvert.samples.variety import varied_samples

Drawn = tuple[str, str, list[Image]]

_FIRST_SAMPLES = 32
"""The documented figures and the shipped floors were measured on these, so they stay as they are."""
_COLOURS = ("crimson", "navy", "teal", "purple", "orange", "olive", "black", "hotpink", "sienna", "dodgerblue")
_PAPERS = ("white", "ivory", "lightgrey", "lavender", "mistyrose", "honeydew")
_SHAPES = ("circle", "square", "triangle", "diamond")
_NOTICES = (
    "PLATFORM 4\nTrains to the coast\nleave at 10:35",
    "Invoice 2291\nPaper    12.50\nInk    31.00\nTotal    43.50",
    "Dear Sam,\nthe keys are under\nthe mat. Feed the\ncat twice a day.",
    "Soup of the day\nTomato and basil\nwith fresh bread",
    "WARNING\nWet floor\nUse the other stairs",
    "Chapter 7\nThe river rose all\nnight, and by dawn\nthe bridge was gone.",
)
_CHARTS = (
    ("Rain in mm", ("Mar", "Apr", "May", "Jun")),
    ("Votes", ("Ana", "Bo", "Cy")),
    ("Profit by year", ("2019", "2020", "2021", "2022", "2023")),
)
_QUESTIONS = (
    "Give a detailed account of everything in the image.",
    "What can you see here? Explain step by step.",
    "Write a caption, then list the main elements.",
    "Explain this image to someone who cannot see it.",
    "Summarize the image and say what it might be used for.",
    "Which details stand out, and why?",
    "Tell a short story that is inspired by the image.",
)
_TEXTS = (
    "Explain how a refrigerator keeps food cold, and why its back gets warm.",
    "A train covers 180 km in two hours, waits 15 minutes, then covers 60 km at the same speed. How long does the "
    "journey take? Show your working.",
    "Summarize this: The council met on Tuesday to discuss the old library. Residents said that the roof leaks and "
    "that the reading room is too dark. After a long debate the members voted to repair it rather than to sell it.",
    "Write a Python function that returns the largest number in a list, and explain how it works.",
    "Write a polite email that asks a colleague to move tomorrow's meeting to Friday afternoon.",
    "Compare cats and dogs as pets for a family with small children who live in a city.",
    "Give me a recipe for pancakes, with the ingredients and the steps.",
    "Who were the Romans, and what did they build that people still use today?",
)


def _probes() -> Iterator[Drawn]:
    square = figures([("blue", "square")])
    triangle = figures([("green", "triangle")])
    chart = bar_chart("Fruit sold", {"Apples": 40, "Pears": 15, "Plums": 27}, "steelblue")
    flower = ImageOps.fit(photograph("flower"), (drawing.EDGE, drawing.EDGE))
    yield "colour", "Describe the colour and the shape of the object.", [square]
    yield "shape", "What shape is this? Describe it.", [triangle]
    yield "counting", "How many circles are there? Describe them.", [figures([("red", "circle")] * 3)]
    yield "reading a word", "What does the sign say?", [sign("OPEN\n9 to 5", 80)]
    note = sign("The museum is\nclosed on Monday.\nTickets cost\n12 euros.", 40)
    yield "reading a note", "Read the text, and say what it is about.", [note]
    yield "a chart", "Describe this chart.", [chart]
    yield "a question on a chart", "Which fruit sold best, and how many were sold?", [chart]
    yield "a drawing", "Describe this picture in detail.", [drawing.house()]
    yield "a photograph", "Describe this photograph in detail.", [flower]
    yield "a question on a photograph", "What is in the middle, and what is behind it?", [flower]
    yield "two images", "Describe the first image, then the second.", [square, triangle]
    yield "text only", "Why is the sky blue?", []
    yield "a longer text", "Describe a walk through a forest in autumn.", []


def _calibration() -> Iterator[Drawn]:
    chance = random.Random(0)
    landscape = photograph("china")
    questions, notices, texts = map(itertools.cycle, (_QUESTIONS, _NOTICES, _TEXTS))
    while True:
        items = [(chance.choice(_COLOURS), chance.choice(_SHAPES)) for _ in range(chance.randint(2, 7))]
        title, labels = chance.choice(_CHARTS)
        for image in (
            drawing.part_of(landscape, chance),
            figures(items, chance.choice(_PAPERS), chance.randint(2, 3)),
            sign(next(notices), chance.randint(28, 38), chance.choice(_COLOURS), chance.choice(_PAPERS)),
            None,
            bar_chart(title, {label: chance.randint(5, 99) for label in labels}, chance.choice(_COLOURS)),
        ):
            yield "built in", next(questions if image else texts), [image] if image else []


def _saved(drawn: Iterable[Drawn], folder: Path) -> list[Sample]:
    folder.mkdir(parents=True, exist_ok=True)
    samples = []
    for number, (name, prompt, images) in enumerate(drawn):
        paths = tuple(folder / f"{number}-{index}.png" for index in range(len(images)))
        for image, path in zip(images, paths, strict=True):
            image.save(path, compress_level=1)
        samples.append(Sample(name, prompt, paths))
    return samples


def built_in_probes(folder: Path) -> list[Sample]:
    return _saved(_probes(), folder)


def built_in_calibration(folder: Path, count: int) -> list[Sample]:
    further = (("built in", prompt, images) for prompt, images in varied_samples())
    drawn = itertools.chain(itertools.islice(_calibration(), _FIRST_SAMPLES), further)
    return _saved(itertools.islice(drawn, count), folder)
