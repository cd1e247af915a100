"""Time, memory and disk of a build beside optimum-cli, and the memory to answer."""

import filecmp
import json
import os
import shutil
import sys
from pathlib import Path
from unittest import mock

import vlmconvert
from benchmarks.measuring import Cost, measure, median_of
from benchmarks.setting import CACHE, FOLDER, SMOLVLM, TOOLS, fresh, require, row, size_of, table
from tests.generic.stored import TOOLCHAIN
from tests.support.store import python, toolchain_of
from vlmconvert.convert.plan.planner import make_plan
from vlmconvert.convert.recipe.reading import load_recipe
from vlmconvert.core.cache import Part
from vlmconvert.core.toolchains import provide
from vlmconvert.core.wording import byte_size, counted

INT4 = {"weights": "int4", "symmetric": True, "group_size": 128}
RUNS = 3
# Reads every source file, and writes and hashes as many bytes as the output has.
FLOOR = """
import hashlib, pathlib, sys
block, digest, left = bytearray(1 << 20), hashlib.sha256(), int(sys.argv[3])
with open(sys.argv[2], "wb") as output:
    for path in pathlib.Path(sys.argv[1]).glob("*.safetensors"):
        with path.open("rb", buffering=0) as file:
            while file.readinto(block):
                if (left := left - len(block)) > 0:
                    output.write(block), digest.update(block)
"""


def costs(title: str) -> None:
    table(title, "", "Wall", "CPU", "Peak memory", "Temporary disk", "Planned memory", "Planned disk", "Disk taken")


def cost_row(name: str, cost: Cost, *planned: str) -> Cost:
    row(
        name,
        f"{cost.wall:.1f} s" + (" ({:.1f} to {:.1f})".format(*cost.wall_range) if cost.wall_range else ""),
        f"{cost.cpu:.1f} s",
        byte_size(cost.memory),
        byte_size(cost.disk),
        *planned or [""] * 3,
    )
    return cost


def read_into_memory(model: Path | str) -> None:
    """So that no tool pays for the disk that the next one finds cached."""
    for path in Path(model).glob("*.safetensors"):
        with path.open("rb") as file:
            while file.read(1 << 24):
                pass


def checkpoint(name: str, seed: int, *layers: int, family: str | None = "qwen2_vl") -> Path:
    """`family` decides which release of transformers writes it. With None, the generic exporter's does."""
    folder = FOLDER / "-".join(map(str, (name, seed, *layers)))
    if not (folder / "model.safetensors.index.json").exists():
        python(
            toolchain_of(family) if family else TOOLCHAIN, "-m", "benchmarks.checkpoints", name, seed, folder, *layers
        )
    return folder


def empty_the_cache() -> None:
    """It keeps its toolchains, since a download is no part of a build's cost."""
    for part in CACHE.glob("*/*"):
        if part.name != Part.TOOLCHAINS:
            shutil.rmtree(part, ignore_errors=True)


def optimum_cli(model: Path | str, output: str, *options: object, runs: int = 1) -> Cost:
    command = [TOOLS / "optimum-cli", "export", "openvino", "--task", "image-text-to-text", "--model", model]

    def once() -> Cost:
        read_into_memory(model)
        return measure([*command, *options, fresh(output)], FOLDER)

    return cost_row("optimum-cli", median_of(once, runs))


def build(
    name: str,
    model: Path | str,
    output: str,
    language: dict,
    *,
    cold: bool = True,
    engine: str = "stream",
    cores: int = 0,
    runs: int = 1,
    off: tuple[str, ...] = (),
    runtime: str | None = None,
) -> Cost:
    """`off` names the passes to switch off."""
    source = {"model": str(model), "trust_remote_code": True}
    recipe = FOLDER / "recipe.json"
    settings = {"source": source, "submodels": {"language": language}, "passes": dict.fromkeys(off, False)}
    recipe.write_text(json.dumps(settings | ({"target": {"runtime": runtime}} if runtime else {})))
    needs = make_plan(load_recipe(recipe), "static", engine).needs
    command = [TOOLS / "vlmconvert", "build", recipe, "--checks", "static", "--engine", engine]
    if cores:
        command = ["taskset", "--cpu-list", ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores])), *command]

    def once() -> Cost:
        if cold:
            empty_the_cache()
        read_into_memory(model)
        return measure([*command, "-o", fresh(output)], FOLDER, VLMCONVERT_CACHE=CACHE)

    cost = median_of(once, runs)
    planned = (
        max(needs.memory, needs.check_memory) if cold else None,
        sum(needs.output.values()) + needs.temporary_disk,
        size_of(FOLDER / output) + cost.disk,
    )
    return cost_row(name, cost, *(byte_size(size) if size else "" for size in planned))


def same_weights(ours: str, theirs: str) -> str:
    files = sorted(path.name for path in (FOLDER / theirs).glob("openvino_*_model.bin"))
    equal, _, _ = filecmp.cmpfiles(FOLDER / ours, FOLDER / theirs, files, shallow=False)
    if equal != files:
        raise SystemExit(f"Only {equal} of {files} equal optimum-cli's.")
    return f"All {len(files)} model .bin files equal optimum-cli's byte for byte."


def two_billion() -> None:
    model, tuned = checkpoint("qwen2-vl-2b", 0), checkpoint("qwen2-vl-2b", 1)
    costs("Qwen2-VL-2B's dimensions, int4 symmetric, group 128")
    options = ("--weight-format", "int4", "--sym", "--group-size", 128, "--ratio", 1)
    theirs = optimum_cli(model, "2b-optimum-cli", *options, runs=RUNS)
    cold = build("vlmconvert, cold", model, "2b", INT4, runs=RUNS)
    cached = build("vlmconvert, a fine-tune with the graphs cached", tuned, "2b-other", INT4, cold=False, runs=RUNS)
    for cores in (count for count in (1, 2, 4, 8) if count < len(os.sched_getaffinity(0))):
        build(f"The same on {counted(cores, 'core')}", tuned, "2b-other", INT4, cold=False, cores=cores, runs=RUNS)
    build("vlmconvert, `--engine optimum`", model, "2b-other", INT4, engine="optimum")
    read_into_memory(model)
    floor = [sys.executable, "-c", FLOOR, model, FOLDER / "floor.bin", size_of(FOLDER / "2b")]
    cost_row("reading, writing and hashing alone, on one core", measure(floor, FOLDER))
    (FOLDER / "floor.bin").unlink()
    cost_row(
        "`vlmconvert validate` of optimum-cli's output",
        measure([TOOLS / "vlmconvert", "validate", FOLDER / "2b-optimum-cli"], FOLDER),
    )
    print(
        f"\nCold {theirs.wall / cold.wall:.1f} and cached {theirs.wall / cached.wall:.1f} times as fast as optimum-cli."
    )
    build("vlmconvert, with the passes off", model, "2b-other", INT4, cold=False, off=("image_by_image", "later_turns"))
    print(same_weights("2b-other", "2b-optimum-cli"))
    require(cold=theirs.wall >= 7 * cold.wall, cached=theirs.wall >= 25 * cached.wall, memory=cold.memory < 2e9)
    fresh("2b-other"), fresh("2b-optimum-cli")


def smolvlm() -> None:
    vlmconvert.build(
        "smolvlm-256m", FOLDER / "smolvlm", checks="static"
    )  # so that neither tool's time has the download
    costs("SmolVLM-256M, real weights, int4 asymmetric, group 64")
    optimum_cli(SMOLVLM, "smolvlm-optimum-cli", "--weight-format", "int4", "--group-size", 64, "--ratio", 1)
    build("vlmconvert for GenAI, cold", SMOLVLM, "smolvlm", {"weights": "int4"})
    build("vlmconvert for GenAI, with the graphs cached", SMOLVLM, "smolvlm", {"weights": "int4"}, cold=False)
    build("vlmconvert for optimum-intel, cold", SMOLVLM, "smolvlm", {"weights": "int4"}, runtime="optimum")
    build(
        "vlmconvert, without its pass",
        SMOLVLM,
        "smolvlm",
        {"weights": "int4"},
        cold=False,
        off=("patch_positions", "tile_by_tile"),
    )
    print(f"\n{same_weights('smolvlm', 'smolvlm-optimum-cli')}")


def seven_billion() -> None:
    model = checkpoint("qwen2.5-vl-7b", 0)
    costs("Qwen2.5-VL-7B's dimensions, int4 symmetric, group 128")
    build("vlmconvert, cold", model, "7b", INT4)
    build("vlmconvert, with the graphs cached", model, "7b", INT4, cold=False)
    fresh("7b")


def generic() -> None:
    costs("The generic exporter, int4 symmetric, group 128")
    with mock.patch.dict(os.environ, VLMCONVERT_CACHE=str(CACHE)):
        provide(TOOLCHAIN)
    peaks = {}
    for name, title in {"idefics3-8b": "Idefics3-8B", "internvl3-8b": "InternVL3-8B, with its proof"}.items():
        model = checkpoint(name, 0, family=None)
        peaks[name] = build(f"{title}, {byte_size(size_of(model))}", model, "generic", INT4).memory
        fresh("generic")
        fresh(model.name)
    require(memory=peaks["idefics3-8b"] <= 3e9)


def large() -> None:
    costs("Other families, int4 symmetric, group 128")
    models = {
        "MiniCPM-V-4.5's dimensions": ("minicpm-v-4.5", 0),
        "Qwen3.5-35B-A3B's widths, 12 layers": ("qwen3.5-35b-a3b", 0, 12),
    }
    for (title, which), family in zip(models.items(), ("minicpmv", "qwen3_5_moe"), strict=True):
        model = checkpoint(*which, family=family)
        cost = build(f"{title}, {byte_size(size_of(model))}", model, "large", INT4)
        fresh("large")
        fresh(model.name)
        require(memory=cost.memory <= 3e9)
