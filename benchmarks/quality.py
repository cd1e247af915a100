"""What each format costs SmolVLM's real weights in accuracy, and what calibration wins back."""

import json
from pathlib import Path

import vlmconvert
from benchmarks.measuring import measure
from benchmarks.receipts import write_receipts
from benchmarks.setting import CACHE, FOLDER, TOOLS, fresh, require, row, table
from vlmconvert.core.wording import byte_size

ROWS = {"weights": "int4", "symmetric": True, "group_size": -1}
GROUPS = ROWS | {"group_size": 64}
SCALES, GPTQ = {"awq": True, "scale_estimation": True}, {"awq": True, "gptq": True}
LEAST_CUT = 0.25
"""Of the KL divergence, by the best method for each format."""


def build(name: str, language: dict, floor: float = 0, plain_kl: float | None = None, output: str = "quality") -> float:
    """A floor of 0 spares the search for the submodel at fault."""
    folder: Path = fresh(output)
    settings = ["--set", f"submodels.language={json.dumps(language)}", "--set", f"quality.min_top1={floor}"]
    cost = measure(
        [TOOLS / "vlmconvert", "build", "smolvlm-256m", "-o", folder, *settings], FOLDER, VLMCONVERT_CACHE=CACHE
    )
    manifest = json.loads((folder / "vlmconvert.json").read_bytes())
    figures, size = manifest["checks"]["quality"], manifest["files"]["openvino_language_model.bin"]["size"]
    cut = 1 - figures["kl"] / plain_kl if plain_kl else None
    agreement = f"{figures['top1']:.3f}", f"{figures['kl']:.3f}", "" if cut is None else f"{cut:.0%}"
    row(name, byte_size(size), *agreement, f"{cost.wall:.0f} s", byte_size(cost.memory))
    return figures["kl"]


def quality() -> None:
    fresh("cache/readings")
    table("SmolVLM-256M by language weights", "", "Size", "Top-1", "Mean KL", "KL cut", "Build time", "Peak memory")
    build("int8, asking the source too", {"weights": "int8"}, 0.9)
    groups = build("int4, group 64", GROUPS)
    scaled = build("with AWQ and scale estimation, recording activations too", GROUPS | SCALES, plain_kl=groups)
    with_gptq = build("with AWQ and GPTQ", GROUPS | GPTQ, plain_kl=groups)
    rows = build("int4, channel-wise", ROWS)
    scaled_rows = build("with AWQ and scale estimation", ROWS | SCALES, plain_kl=rows)
    build("`auto` for `min_top1: 0.8`", {"weights": "auto", "symmetric": True} | GPTQ, 0.8, output="auto")
    print(f"\nThe trials are in {FOLDER / 'auto' / 'vlmconvert-report.html'}")
    require(
        cut_in_groups=min(scaled, with_gptq) <= (1 - LEAST_CUT) * groups,
        cut_channel_wise=scaled_rows <= (1 - LEAST_CUT) * rows,
    )


def activations() -> None:
    table("SmolVLM-256M with one tile, by the vision encoder's activations", "", "Top-1", "Mean KL", "One image")
    timed = write_receipts(FOLDER / "timed-receipts", 9)
    for kind in ("float", "int8"):
        settings = {"submodels.vision_embeddings.activations": kind, "prompt.tiles": 1, "quality.min_top1": 0}
        built = vlmconvert.build("smolvlm-256m", fresh("activations"), overrides=settings, checks="quality")
        figures = built.report.quality
        (answering,) = vlmconvert.evaluate(built.directory, timed, max_new_tokens=2).results
        row(kind, f"{figures.top1:.3f}", f"{figures.kl:.3f}", f"{answering.image_ms:.0f} ms")
