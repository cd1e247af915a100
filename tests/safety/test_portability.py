"""What Windows forbids, imitated on Linux. It is no proof that Windows works."""

import os
import subprocess
import sys

import pytest

from tests.support.commands import spawn
from tests.support.hub import WRITE_TOKEN, serve
from tests.support.store import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")


@pytest.fixture
def as_on_windows(tmp_path):
    """No symbolic link, no fork, no change to a mapped file, and a locale that is not UTF-8."""
    locale = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    return {"PYTHONPATH": str(ROOT / "tests" / "support" / "windows"), "AS_ON_WINDOWS_UNDER": str(tmp_path), **locale}


def test_the_imitation_refuses_to_remove_a_mapped_file(as_on_windows, tmp_path):
    (tmp_path / "a").write_text("x")
    code = "import mmap, os, sys; f = open(sys.argv[1], 'r+b'); m = mmap.mmap(f.fileno(), 0); os.remove(f.name)"

    done = subprocess.run(
        [sys.executable, "-c", code, tmp_path / "a"], env=os.environ | as_on_windows, capture_output=True
    )

    assert b"mapped by a process" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["stream", "optimum"])
def test_a_model_is_built_twice_compared_fixed_and_published(store, copy_of, tmp_path, as_on_windows, engine):
    source, output = copy_of(store.checkpoint("llava"), "source"), tmp_path / "out"
    (source / "README.md").write_text("---\nlicense: mit\n---\n模型", "utf-8")
    text = "# größer\nsource: {model: source}\ntarget: {device: npu}\nquality: {answer_tokens: 2}"
    (tmp_path / "r.yaml").write_text(text, "utf-8")
    build = ["build", tmp_path / "r.yaml", "-o", output, "--engine", engine]

    with serve(tmp_path / "home", {}) as hub:
        hub.push("me/tiny", {"README.md": "Größe 模型"})
        for command in (
            [*build, "--checks", "static"],
            build,
            ["fix", output, "-o", tmp_path / "fixed"],
            ["publish", output, "me/tiny"],
        ):
            done = spawn(*command, "-v", env=as_on_windows | hub.env | {"HF_TOKEN": WRITE_TOKEN})
            assert done.returncode == 0, done.stderr

    assert "Größe 模型" in hub.repositories["me/tiny"].files()["README.md"].read_text("utf-8")
