"""A loop of symbolic links is named wherever a path is given."""

import sys
from pathlib import Path

import pytest

from tests.support.commands import invoke

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows grants symbolic links to few users")
CALIBRATED = "--set submodels.language.weights=int4 --set submodels.language.awq=true"


@pytest.fixture(autouse=True)
def folder(store, copy_of, tmp_path, monkeypatch):
    copy_of(store.checkpoint("llava"), "source")
    copy_of(store.export("llava"), "model")
    monkeypatch.chdir(tmp_path)
    Path("r.yaml").write_text("source: {model: ./source}")
    Path("p.csv").write_text("prompt\nHello")
    Path("there").symlink_to("back")
    Path("back").symlink_to("there")


@pytest.mark.parametrize("path", ["there", "there/inside"])
@pytest.mark.parametrize(
    "line",
    [
        "build {}",
        "build r.yaml -o {}",
        "build r.yaml --set source.model={}",
        "build r.yaml --set source.adapter={}",
        "build r.yaml --set quality.probes={}",
        f"build r.yaml {CALIBRATED} --set calibration.data={{}}",
        "init {}",
        "init source -o {}",
        "validate {}",
        "validate model --page {}",
        "validate model --against {}",
        "inspect {}",
        "fix {} -o copy",
        "fix model -o {}",
        "run {} --prompt Hello",
        "run model --prompt Hello --image {}",
        "evaluate model --probes {}",
        "evaluate model --probes p.csv --page {}",
    ],
)
def test_a_loop_as_an_argument(line, path):
    result = invoke(*line.format(path).split())

    assert (result.exit_code, f"{path} leads into a loop" in result.stderr) == (2, True), result.stderr


@pytest.mark.parametrize(
    ("line", "file"),
    [
        ("build r.yaml", "source/generation_config.json"),
        ("build r.yaml", "source/adapter_config.json"),
        ("build r.yaml", "source/model.safetensors"),
        ("validate model", "model/vlmconvert.json"),
        ("validate model", "model/static"),
    ],
)
def test_a_loop_in_place_of_a_models_file_does_not_pass_for_its_absence(line, file):
    Path(file).unlink(missing_ok=True)
    Path(file).symlink_to(Path(file).name)

    result = invoke(*line.split())

    assert (result.exit_code, f"{file} leads into a loop" in result.stderr) == (2, True), result.stderr


def test_a_loop_that_is_no_part_of_the_model_does_no_harm():
    for folder in ("source", "model"):
        Path(folder, "latest").symlink_to("latest")
        Path(folder, "here").symlink_to(".")

    assert invoke("build", "r.yaml", "-o", "model", "--force", "--dry-run").exit_code == 0
    assert invoke("validate", "model", "--select", "FILE").exit_code == 0
