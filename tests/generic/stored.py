"""The generic exporter's checkpoints, references and builds, made once."""

import json

from tests.generic.types import TYPES
from tests.support.store import ROOT, build_from, python
from vlmconvert.core.toolchains import choose_toolchain
from vlmconvert.families import GENERIC_TRANSFORMERS, family_of
from vlmconvert.runtime.scenarios import COMPARED

TOOLCHAIN = choose_toolchain(family_of("any"), GENERIC_TRANSFORMERS.pin)
_SCRIPTS = ("tests/generic/checkpoints.py", "tests/support/conversations.py")


def checkpoint(store, name):
    def make(folder):
        python(TOOLCHAIN, "-m", "tests.generic.checkpoints", name, folder)

    script = repr((TYPES[name], COMPARED, TOOLCHAIN, [(ROOT / file).read_text("utf-8") for file in _SCRIPTS]))
    return store.once(f"generic-{name}", make, by_vlmconvert=False, script=script) / name


def expected(store, name):
    """By scenario, the greedy tokens and the prompt's length in transformers."""
    return json.loads((checkpoint(store, name).parent / "answers.json").read_text())


def in_format(weights):
    parts = ("language", "text_embeddings", "vision_embeddings")
    return {"target.runtime": "genai"} | {f"submodels.{part}.weights": weights for part in parts}


def built(store, name):
    def make(folder):
        build_from(checkpoint(store, name), folder, in_format("fp32"), checks="static")

    return store.once(f"generic-build-{name}", make)
