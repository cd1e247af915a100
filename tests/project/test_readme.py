"""The README's own commands, as a new user would type them."""

import re
import shlex

import pytest

from tests.support import damage
from tests.support.commands import spawn
from tests.support.hub import WRITE_TOKEN, serve
from tests.support.readme import FIRST_EXAMPLE, README
from tests.support.store import ROOT

pytestmark = pytest.mark.slow


def rounded(figure):
    return f"{float(figure[0]):.1f}"


def test_the_demo_prints_what_the_readme_shows(tmp_path, copy_of):
    copy_of(ROOT / "docs", "docs")
    assert len(FIRST_EXAMPLE) == 2

    for command, output in FIRST_EXAMPLE:
        done = spawn(*shlex.split(command), cwd=tmp_path)

        assert done.returncode == 0, done.stderr
        assert command in (ROOT / "Makefile").read_text()
        # The last digits depend on the processor.
        printed, expected = (re.sub(r"\b[01]\.\d+", rounded, text).splitlines() for text in (done.stdout, output))
        assert set(expected) - {"..."} <= set(printed)


def test_from_a_fine_tune_and_a_table_to_a_decision(store, tmp_path):
    """With a small random SmolVLM2 in place of the real one, which `make bench` takes."""
    section = README.partition("## Can I ship it?")[2].partition("\n## ")[0]
    section = section.replace("HuggingFaceTB/SmolVLM2-500M-Video-Instruct", store.checkpoint("smolvlm").as_posix())
    blocks = dict(re.findall(r"(?s)```(\w+)\n(.*?)```", section))
    (tmp_path / "receipts.csv").write_text(blocks["text"])
    (tmp_path / "reader.yaml").write_text(blocks["yaml"])
    (tmp_path / "receipt-08.png").write_bytes((ROOT / "docs" / "house.png").read_bytes())

    for command in re.findall(r"(?m)^\$ vlmconvert (.*)$", section):
        done = spawn(*shlex.split(command), cwd=tmp_path)
        assert done.returncode == 0, done.stderr

    assert "The source itself gets 1 of 1 wrong" in done.stdout
    assert "int4-layerwise" in (tmp_path / "receipts.html").read_text()


def test_the_first_hour(store, copy_of, tmp_path):
    copy_of(store.checkpoint("qwen2_5_vl"), "my-finetune")
    damage.remove("openvino_tokenizer.xml")(copy_of(store.export("llava"), "downloaded-model"), store)
    (tmp_path / "photo.jpg").write_bytes((ROOT / "docs" / "house.png").read_bytes())

    with serve(tmp_path / "home", {}) as hub:
        for command in map(
            shlex.split, re.findall(r"(?m)^vlmconvert (\w+ \S+(?: .*)?)$", README.partition("## Your own model")[2])
        ):
            done = spawn(*command, cwd=tmp_path, env=hub.env | {"HF_TOKEN": WRITE_TOKEN})
            assert done.returncode == (command[0] == "validate"), done.stdout + done.stderr

    assert "static/shapes.json" in hub.repositories["my-org/my-model-ov"].files()
    assert "Top-1 agreement" in hub.repositories["my-org/my-model-ov"].files()["README.md"].read_text("utf-8")
