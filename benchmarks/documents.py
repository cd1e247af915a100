"""python -m benchmarks.documents FOLDER: generated pages with their text, as a trainer's files, and a PDF."""

import json
import random
import sys
import textwrap
from pathlib import Path

from PIL import Image, ImageDraw, ImageFilter, ImageFont

from benchmarks.prose import paragraph, sentence, thing

PROMPT = "Convert this page to docling."
SPLITS = {"train": range(96), "tune": range(1000, 1020), "val": range(4000, 4050)}
"""The seeds of the pages. Methods are tuned on `tune`, and only `val` is reported."""
_SIZES = ((1240, 1754), (1275, 1650), (1754, 1240), (874, 1240))


class Page:
    def __init__(self, chance: random.Random) -> None:
        self.chance = chance
        self.image = Image.new("RGB", chance.choice(_SIZES), chance.choice(("white", "ivory", "whitesmoke")))
        self.margin = chance.randint(60, 130)
        self.width = self.image.width - 2 * self.margin
        self.size = chance.randint(19, 28)
        self.top = chance.randint(60, 160)
        self.texts: list[str] = []

    def write(self, text: str, left: int = 0, width: int = 0, scale: float = 1) -> int:
        """Return the bottom of the text."""
        size = round(self.size * scale)
        lines = textwrap.fill(text, int((width or self.width) / (0.54 * size)))
        where = {
            "xy": (self.margin + left, self.top),
            "text": lines,
            "font": ImageFont.load_default(size),
            "spacing": size // 3,
        }
        draw = ImageDraw.Draw(self.image)
        draw.text(**where, fill="black")
        self.texts.append(text)
        return draw.textbbox(**where)[3]

    def heading(self) -> None:
        self.top = self.write(f"Report on {thing(self.chance)}", scale=1.5) + self.size

    def prose(self) -> None:
        self.top = self.write(paragraph(self.chance, self.chance.randint(2, 3))) + 2 * self.size

    def columns(self) -> None:
        half = self.width // 2
        self.top = max(self.write(paragraph(self.chance, 2), left, half - 40) for left in (0, half)) + 2 * self.size

    def items(self) -> None:
        for _ in range(3):
            self.top = self.write(sentence(self.chance), 50, self.width - 50) + self.size
        self.top += self.size

    def table(self) -> None:
        chance, third = self.chance, self.width // 3
        rows = [(thing(chance), str(chance.randint(1, 99)), f"{chance.uniform(1, 900):.2f}") for _ in range(3)]
        for cells in (("Item", "Count", "Price"), *rows):
            for left, cell in zip(range(0, self.width, third), cells, strict=False):
                corner = self.margin + left - 8, self.top - 8
                ImageDraw.Draw(self.image).rectangle(
                    (*corner, corner[0] + third, corner[1] + 2 * self.size), outline="grey"
                )
                self.write(cell, left, third)
            self.top += 2 * self.size
        self.top += 2 * self.size


def page(seed: int) -> tuple[Image.Image, str]:
    """Every third is blurred and askew, like a scan."""
    chance = random.Random(seed)
    made = Page(chance)
    made.heading()
    for block in chance.sample((made.prose, made.prose, made.columns, made.items, made.table), 2):
        block()
    image = made.image
    if seed % 3 == 0:
        image = image.rotate(chance.uniform(-0.8, 0.8), Image.Resampling.BICUBIC, fillcolor="white")
        image = image.filter(ImageFilter.GaussianBlur(0.7))
    return image, "\n".join(made.texts)


def write_documents(folder: Path) -> None:
    (folder / "pages").mkdir(parents=True, exist_ok=True)
    for split, seeds in SPLITS.items():
        rows = []
        for seed in seeds:
            image, text = page(seed)
            image.save(folder / f"pages/{seed}.png", compress_level=1)
            messages = [{"role": "user", "content": f"<image>{PROMPT}"}, {"role": "assistant", "content": text}]
            rows.append({"messages": messages, "images": [f"pages/{seed}.png"]})
        (folder / f"{split}.json").write_text(json.dumps(rows, indent=1))
    first, *others = (page(seed)[0] for seed in range(3000, 3003))
    first.save(folder / "report.pdf", save_all=True, append_images=others, resolution=150, quality=90)


if __name__ == "__main__":
    write_documents(Path(sys.argv[1]))
