"""Which GPU is the target."""

import json

import pytest

import vlmconvert
from tests.support.commands import invoke
from vlmconvert.runtime.devices import listed_devices
from vlmconvert.runtime.devices_job import DeviceLimits

SOFTWARE_GPU = {"LP_CL": "1", "RUSTICL_ENABLE": "llvmpipe", "RUSTICL_DEVICE_TYPE": "gpu"}
"""With Mesa's OpenCL installed, these make the CPU appear as another maker's GPU."""


@pytest.fixture
def foreign_gpu(monkeypatch):
    for name, value in (SOFTWARE_GPU | {"VLMCONVERT_DEVICES": "cpu,gpu"}).items():
        monkeypatch.setenv(name, value)
    listed_devices.cache_clear()
    gpu = listed_devices().get("gpu")
    if gpu is None or "Intel" in gpu.name:
        listed_devices.cache_clear()
        pytest.skip("the first GPU of this machine is Intel's, or there is none")
    yield gpu
    listed_devices.cache_clear()


@pytest.mark.parametrize(
    ("architecture", "is_foreign"),
    [
        ("GPU: vendor=0x8086 arch=v12.71.4", False),
        ("GPU: v12.0.0", False),
        ("GPU: vendor=0x10de arch=v8.6.0", True),
        ("GPU: vendor=0x1002 arch=gfx1030", True),
    ],
)
def test_the_maker_is_read_from_the_architecture(architecture, is_foreign):
    assert DeviceLimits(None, None, architecture=architecture).is_foreign == is_foreign


def test_another_makers_gpu_neither_runs_nor_limits_the_model(store, foreign_gpu):
    report = vlmconvert.validate(store.export("llava"), device="gpu", run=True, select=["RUN001", "RUN005", "MEM001"])
    refused = invoke("run", store.export("llava"), "--device", "gpu", "--prompt", "?")

    assert report.ok
    assert {run.hardware for run in report.runs} == {"cpu"}
    assert report.memory.limit is None
    assert refused.exit_code == 2
    assert f"gpu.0 is {foreign_gpu.name}, which is not Intel's" in refused.stderr


@pytest.mark.slow
def test_a_numbered_gpu_reaches_every_place_that_names_the_device(store, recipe, tmp_path):
    path = recipe(store.export("llava"), "target: {device: GPU.1, runtime: ovms}")

    folder = vlmconvert.build(path, tmp_path / "out", checks="static").directory

    assert 'device: "GPU.1"' in (folder / "graph.pbtxt").read_text()
    assert json.loads((folder / "runtime_properties.json").read_text())["device"] == "GPU.1"
    assert "GPU.1" in invoke("usage", folder, "--runtime", "genai").stdout
    assert "GPU.2" in invoke("usage", folder, "--runtime", "genai", "--device", "GPU.2").stdout
    assert "SET004" in vlmconvert.validate(folder).passed
    assert "finds no Intel GPU.1" in invoke("run", folder, "--prompt", "?").stderr


@pytest.mark.parametrize("word", ["cpu.1", "gpu.", "gpu.x", "cuda"])
def test_only_a_gpu_has_a_number(store, word):
    result = invoke("validate", store.export("llava"), "--device", word)

    assert result.exit_code == 2
    assert "such as 'gpu.1'" in result.stderr
