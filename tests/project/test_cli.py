import os
import subprocess
import sys
from pathlib import Path

import pytest

import vlmconvert
from tests.support.commands import COMMAND, invoke, spawn
from vlmconvert.cli import main

HEAVY = {"torch", "transformers", "nncf", "optimum", "openvino", "openvino_genai"}


def imports_of(*arguments):
    done = spawn(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.returncode == 0
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_help_imports_nothing_heavy():
    imported = imports_of("--help")

    assert "click" in imported
    assert not imported & {*HEAVY, "numpy", "huggingface_hub"}


def test_validation_needs_no_torch_in_any_process(store, tmp_path):
    for name in ("torch", "transformers", "nncf", "optimum"):
        (tmp_path / f"{name}.py").write_text("import os; os._exit(9)")

    done = spawn("validate", store.export("qwen2_5_vl"), env={"PYTHONPATH": str(tmp_path)})

    assert done.returncode == 0
    assert "prompt tokens:" in done.stdout
    assert not imports_of("validate", store.export("llava")) & HEAVY


@pytest.mark.parametrize("command", main.commands)
def test_every_help_has_an_example(command):
    assert f"vlmconvert {command} " in invoke(command, "--help").stdout.partition("Example:")[2]


def test_a_traceback_needs_verbose():
    assert "Traceback" not in invoke("build", "absent.yaml").stderr
    assert "Traceback" in invoke("build", "absent.yaml", "--verbose").stderr
    assert "Traceback" in invoke("-v", "build", "absent.yaml").stderr


def test_output_survives_a_narrow_encoding():
    done = spawn("build", "模型.yaml", env={"PYTHONIOENCODING": "ascii"})

    assert (done.returncode, "\\u6a21" in done.stderr) == (2, True)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_a_bar_and_no_color_is_honoured(store, no_color):
    ours, theirs = os.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": no_color}
    with subprocess.Popen(
        [*COMMAND, "validate", store.export("llava")], stderr=theirs, stdout=subprocess.DEVNULL, env=environment
    ):
        os.close(theirs)
        shown = b""
        with pytest.raises(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
            while True:
                shown += terminal.read(4096)

    assert b"Checking the directory" in shown
    assert (b"\x1b[3" in shown) == (not no_color)


def test_the_public_api_is_what_all_names():
    assert [getattr(vlmconvert, name).__name__ for name in vlmconvert.__all__] == vlmconvert.__all__


@pytest.mark.parametrize(
    ("words", "offer"),
    [
        ("pub", "plain,publish"),
        ("build intern", "plain,internvl3-2b"),
        ("validate ./", "file,./"),
        ("run x --device n", "plain,npu"),
    ],
)
def test_the_shell_is_offered_commands_recipes_files_and_choices(words, offer):
    asking = {
        "_VLMCONVERT_COMPLETE": "bash_complete",
        "COMP_WORDS": f"vlmconvert {words}",
        "COMP_CWORD": str(len(words.split())),
    }

    done = subprocess.run(
        [Path(sys.executable).with_name("vlmconvert")], env=os.environ | asking, capture_output=True, text=True
    )

    assert done.stdout.split() == [offer]
    assert "_VLMCONVERT_COMPLETE=bash_complete" in invoke("completion", "bash").stdout
