"""What layerwise rounding gains and costs, beside NNCF's best method on the same samples."""

import json
from pathlib import Path

from benchmarks.converting import checkpoint
from benchmarks.measuring import Cost, measure
from benchmarks.quality import GPTQ, GROUPS, ROWS
from benchmarks.setting import CACHE, FOLDER, SMOLVLM, TOOLS, fresh, row, table
from vlmconvert.convert.plan.planner import make_plan
from vlmconvert.convert.plan.quality import LAYERWISE_SAMPLES
from vlmconvert.convert.recipe.reading import load_recipe
from vlmconvert.core.wording import byte_size, duration

LAYERWISE = {"layerwise": True}
SMOLVLM2 = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"
COSTS = ("Build time", "Planned", "Peak memory", "Planned")


def build(model: Path | str, language: dict, checks: str) -> tuple[Cost, dict, list[str]]:
    """Return the cost, the manifest's checks and the cells of COSTS."""
    recipe = FOLDER / "recipe.json"
    settings = {"submodels": {"language": language}, "calibration": {"samples": LAYERWISE_SAMPLES}}
    recipe.write_text(json.dumps({"source": {"model": str(model)}, "quality": {"min_top1": 0}, **settings}))
    needs = make_plan(load_recipe(recipe), checks).needs
    planned = duration(needs.layerwise.seconds) if needs.layerwise else ""
    fresh("cache/fits")
    output = fresh("layerwise")
    cost = measure(
        [TOOLS / "vlmconvert", "build", recipe, "-o", output, "--checks", checks], FOLDER, VLMCONVERT_CACHE=CACHE
    )
    cells = [duration(cost.wall), planned, byte_size(cost.memory), byte_size(needs.memory)]
    return cost, json.loads((output / "vlmconvert.json").read_bytes())["checks"], cells


def loss(name: str, model: str, language: dict) -> float:
    _, checks, cells = build(model, language, "quality")
    row(name, f"{checks['quality']['top1']:.3f}", f"{checks['quality']['kl']:.3f}", *cells)
    return checks["quality"]["kl"]


def require(**goals: bool) -> None:
    if missed := [name for name, is_met in goals.items() if not is_met]:
        raise SystemExit(f"Missed: {', '.join(missed)}")


def layerwise_quality() -> None:
    table("SmolVLM in symmetric int4", "", "Top-1", "Mean KL", *COSTS)
    ours = loss("256M, channel-wise, layerwise", SMOLVLM, ROWS | LAYERWISE)
    grouped = loss("256M, groups of 64, layerwise", SMOLVLM, GROUPS | LAYERWISE)
    theirs = loss("256M, channel-wise, AWQ and GPTQ", SMOLVLM, ROWS | GPTQ)
    larger = loss("500M, channel-wise, layerwise", SMOLVLM2, ROWS | LAYERWISE)
    their_larger = loss("500M, channel-wise, AWQ and GPTQ", SMOLVLM2, ROWS | GPTQ)
    require(
        small_loss=ours <= 0.085,
        half_of_nncf=ours <= theirs / 2,
        groups_do_better=grouped < ours,
        larger_model=larger <= 0.6 * their_larger,
    )


def layerwise_cost() -> None:
    def cost_of(name: str, model: Path, language: dict) -> Cost:
        cost, _, cells = build(model, language, "static")
        row(name, *cells)
        return cost

    table("Channel-wise int4 at real sizes", "", *COSTS)
    wide = [
        cost_of(f"7B's widths, {layers} layers", checkpoint("qwen2.5-vl-7b", 0, layers), ROWS | LAYERWISE)
        for layers in (1, 3)
    ]
    ours = cost_of("2B, layerwise", checkpoint("qwen2-vl-2b", 0), ROWS | LAYERWISE)
    theirs = cost_of("2B, GPTQ", checkpoint("qwen2-vl-2b", 0), ROWS | {"gptq": True})
    require(
        memory_of_2b=ours.memory <= 4e9,
        no_slower=ours.wall <= theirs.wall,
        memory_of_7b=max(cost.memory for cost in wide) <= 10e9,
    )
