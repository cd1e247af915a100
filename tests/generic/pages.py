"""python -m tests.generic.pages MODEL QUESTION: the greedy tokens of transformers for three images."""

import json
import sys

from PIL import Image, ImageDraw, ImageFont

from vlmconvert.samples import drawing

TOKENS = 40


def page(size, lines):
    image = Image.new("RGB", size, "white")
    for number, line in enumerate(lines):
        font = ImageFont.load_default(24 if number else 36)
        ImageDraw.Draw(image).text((size[0] // 10, 90 + 70 * number), line, "black", font)
    return image


def images():
    """An A4 page, a receipt and a wide picture. The processors cut them into 12, 8 and 8 tiles."""
    letter = page((1240, 1754), ["Harbour dues", "Each ship pays by its length.", "A day begins at noon."])
    receipt = page((420, 900), ["Corner Bakery", "Rye loaf   3.40", "Two buns   1.80", "Total   5.20"])
    wide = Image.new("RGB", (1000, 448), "skyblue")
    wide.paste(drawing.house(), (500, 0))
    return letter, receipt, wide


if __name__ == "__main__":
    import torch
    import transformers

    name, question = sys.argv[1:]
    torch.set_num_threads(2)
    processor = transformers.AutoProcessor.from_pretrained(name)
    model = transformers.AutoModelForImageTextToText.from_pretrained(name, dtype=torch.float32)
    message = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": question}]}
    prompt = processor.apply_chat_template([message], add_generation_prompt=True)
    answers = []
    for image in images():
        inputs = processor(text=prompt, images=[image], add_special_tokens=False, return_tensors="pt")
        length = inputs["input_ids"].shape[1]
        output = model.generate(**inputs, max_new_tokens=TOKENS, do_sample=False)
        answers.append([length, output[0, length:].tolist()])
    print(json.dumps(answers))
