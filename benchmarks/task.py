"""SmolVLM2-500M as a receipt reader in three formats, and `evaluate`'s times beside GenAI's own counters."""

import contextlib
import os
import statistics
from pathlib import Path

import vlmconvert
from benchmarks.layerwise import LAYERWISE, SMOLVLM2
from benchmarks.quality import ROWS
from benchmarks.receipts import QUESTION, write_receipts
from benchmarks.setting import CACHE, FOLDER, require, row, table
from vlmconvert.convert.plan.layerwise_samples import LAYERWISE_SAMPLES
from vlmconvert.evaluation.result_text import as_text

RECEIPTS = 60
TIMED_RECEIPTS = 12
TIME_TOLERANCE = 0.15
FORMATS = {"int8": {"weights": "int8"}, "int4": ROWS, "int4-layerwise": ROWS | LAYERWISE}


def genai_counters(folder: Path, images: list[Path]) -> tuple[float, float]:
    """The median milliseconds to the first token and tokens per second, with none of our code in between."""
    import numpy as np
    import openvino
    import openvino_genai
    from PIL import Image

    pipeline = openvino_genai.VLMPipeline(folder, "CPU")
    tensors = (openvino.Tensor(np.array(Image.open(path))) for path in images)
    _, *counters = (pipeline.generate(QUESTION, images=[tensor], max_new_tokens=64).perf_metrics for tensor in tensors)
    first_token = statistics.median(each.get_ttft().mean for each in counters)
    return first_token, statistics.median(each.get_throughput().mean for each in counters)


def compare_counters(folder: Path) -> None:
    probes = write_receipts(FOLDER / "timed-receipts", TIMED_RECEIPTS)
    (ours,) = vlmconvert.evaluate(folder, probes).results
    first_token, speed = genai_counters(folder, sorted(probes.parent.glob("*.png")))
    table(f"Medians of {TIMED_RECEIPTS} receipts", "", "First token", "Tokens/s")
    row("`evaluate`", f"{ours.first_token_ms:.0f} ms", f"{ours.tokens_per_second:.1f}")
    row("GenAI's `perf_metrics`", f"{first_token:.0f} ms", f"{speed:.1f}")
    require(
        first_token=abs(ours.first_token_ms / first_token - 1) <= TIME_TOLERANCE,
        speed=abs(ours.tokens_per_second / speed - 1) <= TIME_TOLERANCE,
    )


def task() -> None:
    os.environ["VLMCONVERT_CACHE"] = str(CACHE)
    probes = write_receipts(FOLDER / "receipts", RECEIPTS)
    for name, language in FORMATS.items():
        settings = {"source.model": SMOLVLM2, "prompt.tiles": 1, "submodels.language": language}
        if language.get("layerwise"):
            settings["calibration.data"] = str(write_receipts(FOLDER / "other-receipts", LAYERWISE_SAMPLES, seed=1))
        vlmconvert.build("smolvlm-256m", FOLDER / name, overrides=settings)
    with contextlib.chdir(FOLDER):
        evaluation = vlmconvert.evaluate(list(FORMATS), probes, against=SMOLVLM2, page="receipts.html")
    print(f"\n{as_text(evaluation)}")
    compare_counters(FOLDER / "int8")
