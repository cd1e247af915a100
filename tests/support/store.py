"""Checkpoints, exports and builds that are made once and shared between tests."""

import functools
import hashlib
import inspect
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

import vlmconvert
from vlmconvert.core.toolchains import choose_toolchain, library_versions, provide
from vlmconvert.families import all_families, family_of
from vlmconvert.runtime.scenarios import COMPARED

ROOT = Path(__file__).parents[2]
QUICK_FAMILIES = ("llava", "qwen2_5_vl")
"""A test for any other `family` is slow."""
STATIC_SIZE = (336, 224)
START_TOKEN_DIFFERS = ("gemma3", "llava", "llava_next")
MISPLACE_PATCHES = ("idefics3", "smolvlm")
OTHER_FAMILIES = [
    *("deepseek_ocr2", "gemma3n", "gemma4", "gemma4_unified", "got_ocr2"),
    *("llama4", "llava_next_video", "muse_glimmer", "qwen3_5_moe", "qwen3_omni_moe"),
]
"""To save time, only test_other_families.py takes these."""
RARER_REMOTE_CODE = ["llava-qwen2", "maira2", "minicpmo"]
"""Only test_rarer_remote_code.py takes these."""
WITH_CHECKPOINT = [
    name
    for name in all_families()
    if (ROOT / "tests/checkpoints" / f"{name.replace('-', '_')}.py").exists()
    and name not in OTHER_FAMILIES + RARER_REMOTE_CODE
]
FAMILIES = [name for name in WITH_CHECKPOINT if family_of(name).imaging.layout]
"""Those whose image facts are known too."""


_FIXTURE_SCRIPTS = ("fine_tunes", "reference", "scripted", "standin_reference", "tensor_files", "training")


def python(toolchain, *arguments):
    """Run Python with the packages that a worker would get."""
    path = os.pathsep.join(str(folder) for folder in (provide(toolchain), ROOT) if folder)
    command = [sys.executable, "-P", *map(str, arguments)]
    environment = {**os.environ, "PYTHONPATH": path, "USE_HUB_KERNELS": "0"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def faults_of_export(family):
    """The findings that optimum-cli's export has as it is."""
    lacking = ["PATH002"] * len(facts_of(family).corrections)
    return [*["SHAPE009"] * (family in MISPLACE_PATCHES), *lacking, *["TOK009"] * (family in START_TOKEN_DIFFERS)]


def facts_of(name):
    """Take the name of a checkpoint, which is its family's unless it is a second one of that family."""
    return family_of({"gemma4_moe": "gemma4"}.get(name, name))


def toolchain_of(family):
    return choose_toolchain(facts_of(family))


def everywhere(family, value, key="weights"):
    """Overrides that give every submodel of optimum-intel's export one setting."""
    settings = {f"submodels.{part.name}.{key}": value for part in facts_of(family).submodels if part.required}
    return settings | by_optimum(family)


def by_optimum(family):
    """Overrides that keep a family from the generic exporter, which tests/generic takes."""
    return {"target.runtime": "optimum"} if facts_of(family).generic_form == "default" else {}


def build_from(source, output, overrides=None, **options):
    recipe = output.with_name(f"{output.name}.json")
    recipe.write_text(json.dumps({"source": {"model": str(source), "trust_remote_code": True}}))
    return vlmconvert.build(recipe, output, overrides=overrides or {}, **options)


@functools.cache
def fixture_code():
    """A hash of the code that makes fixtures, and of the versions of the libraries that it calls."""
    scripts = [ROOT / "tests/support" / f"{name}.py" for name in _FIXTURE_SCRIPTS]
    files = [*sorted((ROOT / "tests/checkpoints").rglob("*.py")), *scripts]
    digest = hashlib.sha256(repr(library_versions()).encode())
    for path in files:
        digest.update(path.read_bytes())
    return digest.hexdigest()


class Store:
    def __init__(self, kept, this_run):
        """What other tools make is kept. What vlmconvert makes is under test, and is made in each run."""
        self.kept = kept
        self.this_run = this_run

    def once(self, name, make, *, by_vlmconvert=True, script=""):
        """A kept folder is made again when the code that makes it has changed."""
        root = self.this_run if by_vlmconvert else self.kept
        root.mkdir(parents=True, exist_ok=True)
        folder = root / name
        done = root / f"{name}.done"
        code = repr((fixture_code(), inspect.getsource(make), script))
        with FileLock(root / f"{name}.lock"):
            if not done.exists() or done.read_text("utf-8") != code:
                done.unlink(missing_ok=True)
                shutil.rmtree(folder, ignore_errors=True)
                make(folder)
                done.write_text(code, "utf-8")
        return folder

    def checkpoint(self, family, dtype=None):
        if dtype:
            return self.resaved(
                family, dtype, f"model.to(torch.{dtype}).save_pretrained(to); processor.save_pretrained(to)"
            )
        return self.once(
            f"checkpoint-{family}",
            lambda to: python(toolchain_of(family), "-m", "tests.checkpoints", family, to),
            by_vlmconvert=False,
        )

    def resaved(self, family, name, code, toolchain=None):
        """`code` saves `model` and `processor` to the folder `to` in some other way."""
        load = (
            "import sys, torch, transformers as t; source, to = sys.argv[1:]; "
            "model = t.AutoModelForImageTextToText.from_pretrained(source); "
            "processor = t.AutoProcessor.from_pretrained(source)\n"
        )
        toolchain = toolchain or toolchain_of(family)
        return self.once(
            f"{family}-{name}",
            lambda to: python(toolchain, "-c", load + code, self.checkpoint(family), to),
            by_vlmconvert=False,
            script=code,
        )

    def reference(self, family, edge, tokens):
        """transformers' greedy tokens for one question about an image."""

        def ask(folder):
            folder.mkdir()
            command = ["-m", "tests.support.reference", self.checkpoint(family), edge, tokens]
            (folder / "tokens.json").write_text(python(toolchain_of(family), *command))

        folder = self.once(f"reference-{family}-{edge}-{tokens}", ask, by_vlmconvert=False)
        return json.loads((folder / "tokens.json").read_text())

    def conversations(self, checkpoint, toolchain):
        """By scenario, the greedy tokens and the prompt's length in transformers."""

        def ask(folder):
            folder.mkdir()
            (folder / "answers.json").write_text(python(toolchain, "-m", "tests.support.conversations", checkpoint))

        name = f"conversations-{checkpoint.name}-{toolchain.transformers}"
        script = repr(COMPARED) + (ROOT / "tests/support/conversations.py").read_text("utf-8")
        return json.loads((self.once(name, ask, by_vlmconvert=False, script=script) / "answers.json").read_text())

    def export(self, family, *options, checkpoint=None):
        """By optimum-cli, in fp16 unless told otherwise."""
        options = options or ("--weight-format", "fp16")

        def export(folder):
            command = ["-m", "optimum.commands.optimum_cli", "export", "openvino", "--task", "image-text-to-text"]
            trust = ["--trust-remote-code"] if facts_of(family).remote_code else []
            python(
                toolchain_of(family),
                *command,
                "--model",
                checkpoint or self.checkpoint(family),
                *trust,
                *options,
                folder,
            )

        return self.once(
            f"export-{checkpoint.name if checkpoint else family}{''.join(options)}", export, by_vlmconvert=False
        )

    def static(self, family):
        """Every submodel static and in fp16, from the family's export."""
        overrides = everywhere(family, "fp16") | everywhere(family, True, "static")
        overrides["prompt"] = {"image_size": "{}x{}".format(*STATIC_SIZE), "min_response_len": 64}
        return self.once(f"static-{family}", lambda to: build_from(self.export(family), to, overrides))

    def build(self, family, weights="fp16"):
        return self.once(
            f"build-{family}-{weights}", lambda to: build_from(self.checkpoint(family), to, everywhere(family, weights))
        )
