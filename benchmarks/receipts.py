"""Receipts with known totals: python -m benchmarks.receipts FOLDER [COUNT]."""

import csv
import random
import sys
from pathlib import Path

from PIL import Image, ImageDraw, ImageFilter, ImageFont

QUESTION = "What is the total on this receipt?"
SHOPS = ("Corner Market", "Hill Street Cafe", "Green Grocer", "Station Kiosk", "Paper and Ink", "Harbour Deli")
GOODS = ("Milk", "Bread", "Coffee", "Apples", "Cheese", "Pasta", "Soap", "Tea", "Rice", "Eggs", "Juice", "Batteries")
WIDTH = 480
LINE = 34


def money(cents: int) -> str:
    return f"{cents // 100}.{cents % 100:02}"


def draw_receipt(chance: random.Random) -> tuple[Image.Image, str]:
    """The subtotal, the cash and the change stand beside the total, so it must be found as well as read."""
    prices = {name: chance.randint(80, 1900) for name in chance.sample(GOODS, chance.randint(3, 9))}
    subtotal = sum(prices.values())
    tax = round(subtotal * 0.08)
    total = subtotal + tax
    cash = (total // 2000 + 1) * 2000
    sums = {"Subtotal": subtotal, "Tax": tax, "TOTAL": total, "Cash": cash, "Change": cash - total}

    image = Image.new("RGB", (WIDTH, LINE * (len(prices) + len(sums) + 5)), chance.choice(("white", "ivory", "linen")))
    draw = ImageDraw.Draw(image)
    font = ImageFont.load_default(chance.randint(18, 24))
    draw.text((WIDTH / 2, LINE), chance.choice(SHOPS), "black", ImageFont.load_default(30), anchor="mm")
    for number, (name, cents) in enumerate([*prices.items(), *sums.items()]):
        top = LINE * (number + 2 + (name in sums))
        draw.text((40, top), name, "black", font)
        draw.text((WIDTH - 40, top), money(cents), "black", font, anchor="ra")
    image = image.rotate(chance.uniform(-2, 2), Image.Resampling.BICUBIC, expand=True, fillcolor="grey")
    return image.filter(ImageFilter.GaussianBlur(0.6)), money(total)


def write_receipts(folder: Path, count: int, seed: int = 0) -> Path:
    """Return the table. The same count and seed give the same receipts."""
    folder.mkdir(parents=True, exist_ok=True)
    chance = random.Random(seed)
    with (folder / "receipts.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["image", "prompt", "answer"])
        for number in range(count):
            image, total = draw_receipt(chance)
            image.save(folder / f"receipt-{number:02}.png")
            table.writerow([f"receipt-{number:02}.png", QUESTION, total])
    return folder / "receipts.csv"


if __name__ == "__main__":
    print(write_receipts(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 60))
