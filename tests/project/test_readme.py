"""The README's own commands, as a new user would type them."""

import re
import shlex

import pytest

from benchmarks import documents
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


def test_from_a_trainers_files_to_a_decision_and_a_pdf(store, tmp_path, monkeypatch):
    """With a small random model and a few pages. The benchmark `documents` takes the real ones."""
    section = README.partition("## Can I ship it?")[2].partition("\n## ")[0]
    section = section.replace("ibm-granite/granite-docling-258M", store.checkpoint("idefics3").as_posix())
    (tmp_path / "reader.yaml").write_text(re.search(r"(?s)```yaml\n(.*?)```", section)[1])
    monkeypatch.setattr(documents, "SPLITS", {"train": range(2), "val": range(2000, 2001)})
    documents.write_documents(tmp_path)

    commands = map(shlex.split, re.findall(r"(?m)^\$ vlmconvert (.*)$", section))
    shorter = {"evaluate": ["--max-new-tokens", "8"], "run": ["--max-new-tokens", "8"]}
    *built, evaluated, read = (spawn(*words, *shorter.get(words[0], []), cwd=tmp_path) for words in commands)

    assert [done.returncode for done in (*built, read)] == [0, 0, 0]
    assert ("error rate" in evaluated.stdout, evaluated.returncode) == (True, "FAILED" in evaluated.stdout)
    assert "int4" in (tmp_path / "readers.html").read_text()
    assert read.stdout.startswith("answers.jsonl has a line for each of 3 pages.")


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
