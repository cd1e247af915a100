"""What layerwise rounding gains and costs, beside NNCF's best method on the same samples."""

import json
import math
from dataclasses import dataclass
from pathlib import Path

from benchmarks.converting import checkpoint
from benchmarks.measuring import Cost, measure
from benchmarks.quality import GPTQ, GROUPS, ROWS
from benchmarks.setting import CACHE, FOLDER, SMOLVLM, TOOLS, fresh, require, row, table
from vlmconvert.convert.plan.layerwise_samples import LAYERWISE_SAMPLES
from vlmconvert.convert.plan.model import Needs
from vlmconvert.convert.plan.planner import make_plan
from vlmconvert.convert.plan.quality import CALIBRATION_SAMPLES
from vlmconvert.convert.recipe.reading import load_recipe
from vlmconvert.core.wording import byte_size, duration

LAYERWISE = {"layerwise": True}
SMOLVLM2 = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"
# Fewer than a build takes, so that a part ends within an hour or two on a laptop. They still fill a chunk.
TIMED_SAMPLES = 16
PLAN_TOLERANCE = 0.25
COSTS = ("Build time", "Planned", "Peak memory", "Planned")


@dataclass(frozen=True)
class Built:
    cost: Cost
    needs: Needs
    checks: dict

    @property
    def cells(self) -> list[str]:
        """Those of COSTS."""
        planned = duration(self.needs.layerwise.seconds) if self.needs.layerwise else ""
        wall, memory = duration(self.cost.wall), byte_size(self.cost.memory)
        if self.cost.was_stopped:
            wall, memory = f"stopped unfinished after {wall}", f"at least {memory}"
        return [wall, planned, memory, byte_size(max(self.needs.memory, self.needs.check_memory))]

    @property
    def is_as_planned(self) -> bool:
        shares = (self.needs.layerwise.seconds / self.cost.wall, self.needs.memory / self.cost.memory)
        return all(abs(share - 1) <= PLAN_TOLERANCE for share in shares)


def build(
    model: Path | str, language: dict, checks: str, samples: int, stop_after: float = math.inf, **prompt: int
) -> Built:
    recipe = FOLDER / "recipe.json"
    settings = {"submodels": {"language": language}, "calibration": {"samples": samples}, "prompt": prompt}
    recipe.write_text(json.dumps({"source": {"model": str(model)}, "quality": {"min_top1": 0}, **settings}))
    needs = make_plan(load_recipe(recipe), checks).needs
    fresh("cache/fits")
    output = fresh("layerwise")
    command = [TOOLS / "vlmconvert", "build", recipe, "-o", output, "--checks", checks]
    cost = measure(command, FOLDER, stop_after=stop_after, VLMCONVERT_CACHE=CACHE)
    if cost.was_stopped:
        return Built(cost, needs, {})
    return Built(cost, needs, json.loads((output / "vlmconvert.json").read_bytes())["checks"])


def loss(name: str, model: str, language: dict, samples: int = LAYERWISE_SAMPLES, **prompt: int) -> float:
    built = build(model, language, "quality", samples, **prompt)
    figures = built.checks["quality"]
    row(name, f"{figures['top1']:.3f}", f"{figures['kl']:.3f}", *built.cells)
    return figures["kl"]


def layerwise_256m() -> None:
    table("SmolVLM-256M in symmetric int4", "", "Top-1", "Mean KL", *COSTS)
    ours = loss("channel-wise, layerwise", SMOLVLM, ROWS | LAYERWISE)
    grouped = loss("groups of 64, layerwise", SMOLVLM, GROUPS | LAYERWISE)
    theirs = loss("channel-wise, AWQ and GPTQ", SMOLVLM, ROWS | GPTQ)
    require(small_loss=ours <= 0.085, half_of_nncf=ours <= theirs / 2, groups_do_better=grouped < ours)


def layerwise_500m() -> None:
    table(f"SmolVLM2-500M with one tile for GenAI, {CALIBRATION_SAMPLES} samples", "", "Top-1", "Mean KL", *COSTS)
    theirs = loss("channel-wise, AWQ and GPTQ", SMOLVLM2, ROWS | GPTQ, CALIBRATION_SAMPLES, tiles=1)
    ours = loss("channel-wise, layerwise", SMOLVLM2, ROWS | LAYERWISE, CALIBRATION_SAMPLES, tiles=1)
    require(less_than_nncf=ours <= 0.6 * theirs)


def timed(name: str, model: Path, language: dict, stop_after: float = math.inf) -> Built:
    built = build(model, language, "static", TIMED_SAMPLES, stop_after)
    row(name, *built.cells)
    return built


def layerwise_2b() -> None:
    table(f"Qwen2-VL-2B's dimensions, channel-wise int4, {TIMED_SAMPLES} samples", "", *COSTS)
    model = checkpoint("qwen2-vl-2b", 0)
    ours = timed("layerwise", model, ROWS | LAYERWISE)
    # It would take hours, and is known to be the slower one as soon as it has had our time.
    theirs = timed("NNCF's GPTQ", model, ROWS | {"gptq": True}, stop_after=ours.cost.wall)
    require(memory=ours.cost.memory <= 4e9, no_slower=ours.cost.wall <= theirs.cost.wall, plan=ours.is_as_planned)


def layerwise_7b() -> None:
    table(f"Qwen2.5-VL-7B's widths, channel-wise int4, {TIMED_SAMPLES} samples", "Layers", *COSTS)
    builds = [timed(str(layers), checkpoint("qwen2.5-vl-7b", 0, layers), ROWS | LAYERWISE) for layers in (1, 2)]
    require(
        memory=all(built.cost.memory <= 10e9 for built in builds),
        plan=all(built.is_as_planned for built in builds),
    )
