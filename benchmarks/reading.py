"""granite-docling as a document reader: the README's example, and the speed and the memory of `run --samples`."""

import contextlib
import os
from pathlib import Path

from huggingface_hub import snapshot_download
from PIL import Image

import vlmconvert
from benchmarks.answering import A4, DOCLING, built, pages
from benchmarks.documents import PROMPT, page, write_documents
from benchmarks.measuring import Cost, measure
from benchmarks.setting import CACHE, FOLDER, TOOLS, fresh, require, row, table
from tests.support.store import Store
from vlmconvert.core.wording import byte_size
from vlmconvert.evaluation.result_text import as_text

FORMATS = {"int8": {"weights": "int8"}, "int4": {"weights": "int4", "group_size": -1, "layerwise": True}}
FULL_PAGES = 8
MANY_SCANS = 5000


def documents() -> None:
    os.environ["VLMCONVERT_CACHE"] = str(CACHE)
    write_documents(folder := FOLDER / "documents")
    with contextlib.chdir(folder):
        Path("reader.yaml").write_text(f"source: {{model: {DOCLING}}}\ncalibration: {{data: train.json}}")
        for name, language in FORMATS.items():
            vlmconvert.build("reader.yaml", name, overrides={"submodels.language": language})
        evaluation = vlmconvert.evaluate(list(FORMATS), "val.json", metric="cer", against=DOCLING)
    print(f"\n{as_text(evaluation)}")
    int8, int4 = (result.error_rate - evaluation.source.error_rate for result in evaluation.results)
    require(int8=int8 <= 0.005, int4=int4 <= 0.01)


def read(model: Path, samples: Path, *options: object) -> Cost:
    (output := FOLDER / "answers.jsonl").unlink(missing_ok=True)
    command = [TOOLS / "vlmconvert", "run", model, "--samples", samples, "-o", output, "--prompt", PROMPT, *options]
    return measure(command, FOLDER, VLMCONVERT_CACHE=CACHE)


def batches() -> None:
    reader = built(Path(snapshot_download(DOCLING)), "docling")
    samples = FOLDER / "full-pages.csv"
    samples.write_text("\n".join(["image", *(path.name for path in pages(A4, FULL_PAGES))]))
    table(f"granite-docling in int8, {FULL_PAGES} full pages", "At once", "For each page", "Peak memory")
    costs = {size: read(reader, samples, "--batch-size", size) for size in (1, FULL_PAGES)}
    for size, cost in costs.items():
        row(size, f"{cost.wall / FULL_PAGES:.1f} s", byte_size(cost.memory))
    require(faster=costs[FULL_PAGES].wall < costs[1].wall)


def heap() -> None:
    """With the tests' small Qwen2.5-VL, whose own memory hides nothing."""
    model = Store(FOLDER / "store", fresh("small-builds")).build("qwen2_5_vl")
    (folder := fresh("scans")).mkdir()
    first, *others = (page(seed)[0] for seed in range(100))
    first.save(FOLDER / "hundred.pdf", save_all=True, append_images=others, resolution=150)
    for number in range(10):
        (folder / f"{number}.pdf").hardlink_to(FOLDER / "hundred.pdf")
    table("`run --samples` on PDFs", "Pages", "Peak memory")
    few, many = (read(model, samples, "--max-new-tokens", 8) for samples in (FOLDER / "hundred.pdf", folder))
    row(100, byte_size(few.memory))
    row(1000, byte_size(many.memory))

    (folder := fresh("scans")).mkdir()
    for number in range(MANY_SCANS):
        Image.new("RGB", (56, 56), (number % 256, number // 256, 0)).save(folder / f"{number}.png")
    read(model, folder, "--max-new-tokens", 1)
    lines = (FOLDER / "answers.jsonl").read_bytes().count(b"\n")
    (evaluated,) = vlmconvert.evaluate(model, folder, max_new_tokens=1).results
    print(f"\nOf {MANY_SCANS:,} scans, `run` answered {lines:,} and `evaluate` {evaluated.samples:,}.")
    require(same_memory=many.memory <= 1.05 * few.memory, all_scans=lines == evaluated.samples == MANY_SCANS)
