import json

import pytest

from tests.support.commands import invoke, spawn
from tests.support.hub import serve

QWEN = "qwen2_5_vl"
ASYMMETRIC = ("--weight-format", "int4", "--ratio", "1.0", "--group-size", "64")


def inspected(folder):
    return json.loads(invoke("inspect", folder, "--format", "json").stdout)


def takers(found):
    return {(entry["runtime"], entry["device"]) for entry in found["runtimes"] if entry["ok"]}


def test_optimum_clis_export(store):
    found = inspected(store.export("llava", *ASYMMETRIC))

    language = found["submodels"][0]
    assert (found["model_type"], found["exporter"], found["built_for"]) == ("llava", "optimum-intel", None)
    assert (language["format"].startswith("int4 asymmetric group 64"), language["group_size"]) == (True, 64)
    assert (found["versions"]["optimum-intel"], found["limits"]["context_length"]) == ("2.2.0", 8192)
    assert takers(found) == {(runtime, device) for runtime in ("genai", "optimum", "ovms") for device in ("cpu", "gpu")}


@pytest.mark.slow
def test_a_static_build_of_a_family_that_genai_lacks(store):
    found = inspected(store.static("idefics3"))
    text = invoke("inspect", store.static("idefics3")).stdout

    assert (found["exporter"], len(found["static_graphs"])) == ("vlmconvert", 5)
    assert all(part["static"] and part["group_size"] is None for part in found["submodels"])
    assert (found["limits"]["max_prompt_len"], found["limits"]["min_response_len"]) == (1024, 64)
    assert takers(found) == {("optimum", device) for device in ("cpu", "gpu", "npu")}
    assert "has no support for optimum-intel's export of idefics3" in text


def test_a_hub_id_is_inspected_without_its_weights(store, tmp_path):
    with serve(tmp_path / "home", {"owner/model": store.build(QWEN)}) as hub:
        found = json.loads(spawn("inspect", "owner/model", "--format", "json", env=hub.env).stdout)

    assert found == inspected(store.build(QWEN)) | {"directory": "owner/model"}
    fetched = {path.name for path in (tmp_path / "home").rglob("openvino_*_model.???")}
    assert (len(fetched), {name[-3:] for name in fetched}) == (4, {"xml"})


def test_a_checkpoint_and_a_damaged_directory(store, copy_of):
    folder = copy_of(store.export("llava"))
    (folder / "openvino_language_model.xml").write_text("<net")

    checkpoint = invoke("inspect", store.checkpoint("llava"))

    assert (checkpoint.exit_code, "has no OpenVINO submodels" in checkpoint.stderr) == (2, True)
    assert takers(inspected(folder)) == set()
