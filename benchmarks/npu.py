"""What Intel's NPU compiler takes, and what a compile costs."""

import json
import subprocess
import sys
from pathlib import Path

import vlmconvert
from benchmarks.converting import checkpoint
from benchmarks.setting import FOLDER, fresh, row, table
from vlmconvert.core.wording import byte_size
from vlmconvert.kinds import Npu
from vlmconvert.modeldir.directory import open_directory
from vlmconvert.modeldir.model import model_for
from vlmconvert.modeldir.npu import NpuFormat
from vlmconvert.runtime.compiler import settings
from vlmconvert.runtime.compiler.choosing import offline_compiler
from vlmconvert.runtime.compiler.model import Verdict
from vlmconvert.runtime.compiler.process import compile_graph

FORMATS = [
    *({"weights": "int4", "symmetric": True, "group_size": size} for size in (128, 64, 32, -1)),
    *({"weights": "int4", "symmetric": False, "group_size": size} for size in (128, -1)),
    *({"weights": "nf4", "group_size": size} for size in (128, -1)),
    *({"weights": "int8", "symmetric": symmetric} for symmetric in (True, False)),
    {"weights": "fp16"},
]


def compile_language(folder: Path, npu: Npu) -> Verdict:
    """Without the rules, which would stop at a format that they expect to fail, and without the cache."""
    model = model_for(open_directory(folder), device="npu")
    xml = folder / "openvino_language_model.xml"
    properties = settings.without_device(settings.language_model(model.family, model.target), npu)
    verdict = compile_graph(offline_compiler(), xml, xml.with_suffix(".bin"), properties, 3600)
    if verdict.refusal:
        print(f"{npu.label} said: {verdict.refusal}", file=sys.stderr)
    return verdict


def npu_formats() -> None:
    source = FOLDER / "wide"
    if not (source / "tokenizer.json").exists():
        subprocess.run([sys.executable, "-m", "tests.checkpoints", "wide", source], check=True)
    table(f"Formats, with {offline_compiler()}", "Language weights", *(npu.label for npu in Npu))
    mispredicted = []
    for language in FORMATS:
        recipe = FOLDER / "recipe.json"
        recipe.write_text(json.dumps({"source": {"model": str(source)}, "submodels": {"language": language}}))
        built = vlmconvert.build(recipe, fresh("wide-built"), checks="static")
        verdicts = [compile_language(built.directory, npu) for npu in Npu]
        row(built.submodels[0].format, *("refused" if verdict.refusal else "compiles" for verdict in verdicts))
        refusing = tuple(npu for npu, verdict in zip(Npu, verdicts, strict=True) if verdict.refusal)
        format = NpuFormat(language["weights"], language.get("symmetric", True), language.get("group_size", -1))
        if refusing != format.refused_by:
            mispredicted.append(language)
    if mispredicted:
        raise SystemExit(f"The rules disagree with the compiler on {mispredicted}.")


def npu_cost() -> None:
    overrides = {"source.model": checkpoint("qwen2-vl-2b", 0), "submodels.language.layerwise": False}
    built = vlmconvert.build("qwen2-vl-2b-npu", fresh("2b-npu"), overrides=overrides, checks="static")
    verdict = compile_language(built.directory, Npu.LUNAR_LAKE)
    table("Qwen2-VL-2B's language model for Lunar Lake", "Compiles", "Wall", "Peak memory")
    row(verdict.refusal is None, f"{verdict.seconds:.0f} s", byte_size(verdict.peak_memory))
