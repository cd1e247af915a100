import json
import shutil

import pytest

import vlmconvert
from tests.support.commands import invoke, spawn
from tests.support.files import edit_json, hashes
from tests.support.hub import serve
from tests.support.hub_state import COMMIT
from tests.support.store import build_from, everywhere, python, toolchain_of
from vlmconvert.core.cache import cache_root
from vlmconvert.ir.graph import parse_graph
from vlmconvert.ir.weights import weights_of

QWEN = "qwen2_5_vl"


def formats(folder, stem="language"):
    graph = parse_graph((folder / f"openvino_{stem}_model.xml").read_text())
    return {weight.parameter_name: str(weight) for weight in weights_of(graph)}


def test_a_hub_model_builds_from_one_line_at_one_commit_and_again_offline(store, copy_of, recipe, tmp_path):
    repository = copy_of(store.checkpoint(QWEN))
    for unneeded in ("pytorch_model.bin", "model.onnx", "train.py", "demo.mp4"):
        (repository / unneeded).write_text("not needed")
    (repository / "LICENSE").write_text("terms")
    token, first, second = "hf_" + "s3cret" * 6, tmp_path / "out" / "first", tmp_path / "out" / "second"

    with serve(tmp_path / "home", {"owner/tiny": repository}) as hub:
        built = spawn("build", recipe("owner/tiny"), "-o", first, env={**hub.env, "HF_TOKEN": token})
    offline = {**hub.env, "HF_HUB_OFFLINE": "1"}
    rebuilt = spawn("build", first / "vlmconvert.json", "-o", second, env=offline)

    assert (built.returncode, rebuilt.returncode) == (0, 0), built.stderr + rebuilt.stderr
    assert {revision for _, revision in hub.downloads} == {COMMIT}
    assert not {file for file, _ in hub.downloads} & {"pytorch_model.bin", "model.onnx", "train.py", "demo.mp4"}
    assert hashes(first) == hashes(second)
    assert sorted(path.name for path in first.parent.iterdir()) == ["first", "second"]
    assert spawn("build", recipe("owner/tiny"), "--dry-run", env=offline, cwd=tmp_path).returncode == 0

    assert [line.split()[0] for line in built.stdout.splitlines()[1:5]] == [
        "language",
        "text_embeddings",
        "vision_embeddings",
        "merger",
    ]
    assert "It answers in OpenVINO GenAI on the CPU" in built.stdout
    assert "memory:" not in built.stdout
    assert f"Next: vlmconvert run {first}" in built.stdout
    assert "Warning" not in built.stdout + built.stderr

    manifest = json.loads((first / "vlmconvert.json").read_text())
    assert manifest["source"]["commit"] == manifest["recipe"]["source"]["revision"] == COMMIT
    unlisted = {name: hashes(first)[name] for name in ("vlmconvert.json", "vlmconvert-report.html")}
    assert {name: entry["sha256"] for name, entry in manifest["files"].items()} | unlisted == hashes(first)
    assert "RUN002" in manifest["checks"]["passed"]
    assert "LICENSE" in manifest["files"]
    for path in [*first.iterdir(), *(cache_root() / "logs").iterdir()]:
        assert token.encode() not in path.read_bytes()
    for path in first.iterdir():
        assert str(tmp_path).encode() not in path.read_bytes(), path.name


def test_a_manifest_asks_for_its_local_source_again(store, tmp_path):
    built = store.build(QWEN)

    refused = invoke("build", built / "vlmconvert.json", "-o", tmp_path / "new")
    planned = invoke(
        "build", built, "-o", tmp_path / "new", "--set", f"source.model={store.checkpoint(QWEN)}", "--dry-run"
    )

    assert (refused.exit_code, planned.exit_code) == (2, 0)
    assert "--set source.model=PATH" in refused.stderr
    assert planned.stdout.count("fp16") == 4
    assert str(store.kept) not in (built / "vlmconvert.json").read_text()


def test_each_submodel_gets_its_own_settings(store, tmp_path):
    submodels = {
        "language": {
            "weights": "int4",
            "symmetric": False,
            "group_size": 32,
            "ignored_layers": ["layers.1.mlp", "lm_head"],
        },
        "text_embeddings": {"weights": "nf4", "group_size": -1},
        "vision_embeddings": {"weights": "fp32"},
        "merger": {"weights": "int4", "ratio": 0.5},
    }

    result = build_from(store.checkpoint(QWEN), tmp_path / "out", {"submodels": submodels})

    language = formats(result.directory)
    ignored = {name for name in language if "layers.1.mlp" in name or "lm_head" in name}
    assert len(ignored) == 4
    assert {language[name] for name in ignored} == {"fp32"}
    assert {language[name] for name in language.keys() - ignored} == {"int4 asymmetric group 32"}
    assert set(formats(result.directory, "vision_embeddings_merger").values()) == {"int4 symmetric group 64", "int8"}
    assert [submodel.format for submodel in result.submodels[1:3]] == ["nf4 channel-wise", "fp32"]


@pytest.mark.slow
@pytest.mark.parametrize("weights", ["fp16", "fp32"])
def test_a_bf16_checkpoint_is_stored_in_the_format_asked_for(store, tmp_path, weights):
    result = build_from(store.checkpoint("llava", "bfloat16"), tmp_path / "out", everywhere("llava", weights))

    assert {submodel.format for submodel in result.submodels} == {weights}


def test_int4_weights_equal_optimum_clis(store):
    theirs = store.export("llava", "--weight-format", "int4", "--ratio", "1.0", "--group-size", "64")
    settings = {"submodels.language": {"weights": "int4", "group_size": 64}}
    ours = store.once("like-optimum", lambda to: build_from(store.checkpoint("llava"), to, settings, checks="static"))

    assert hashes(ours, "*_model.bin") == hashes(theirs, "*_model.bin")
    checks = json.loads((ours / "vlmconvert.json").read_text())["checks"]
    assert "RUN002" in {skipped["rule"] for skipped in checks["skipped"]} - set(checks["passed"])


@pytest.mark.slow
def test_optimum_intel_opens_the_output_unchanged(store):
    built = store.build(QWEN)
    before = hashes(built)
    code = "import sys; from optimum.intel import OVModelForVisualCausalLM as Model\n"
    code += "print(Model.from_pretrained(sys.argv[1]).config.model_type)"

    assert python(toolchain_of(QWEN), "-c", code, built).strip() == QWEN
    assert hashes(built) == before


@pytest.mark.slow
def test_a_prompt_limit_caps_the_preprocessor_and_a_missing_stop_token_is_added(store, copy_of, tmp_path):
    source = copy_of(store.checkpoint(QWEN))
    edit_json(source / "preprocessor_config.json", max_pixels=12845056, size__longest_edge=12845056)
    edit_json(source / "generation_config.json", eos_token_id=3)

    result = build_from(source, tmp_path / "out", {"target.device": "npu"})

    assert [finding.rule for finding in result.report.findings] == ["RUN005"]
    assert result.report.budget.largest_image == "any"
    assert [note.split()[0] for note in result.notes] == ["Added", "Capped", "Static", "The"]
    assert (
        800 * 28**2
        < json.loads((result.directory / "preprocessor_config.json").read_text())["max_pixels"]
        < 1024 * 28**2
    )


def test_a_checkpoint_that_lacks_a_tensor_fails_by_its_name(store, copy_of, tmp_path):
    from safetensors.numpy import load_file, save_file

    source = copy_of(store.checkpoint("llava"))
    tensors = load_file(source / "model.safetensors")
    save_file(
        {name: tensor for name, tensor in tensors.items() if "layers.1.mlp.up_proj" not in name},
        source / "model.safetensors",
    )

    with pytest.raises(vlmconvert.VlmconvertError, match=r"lacks 1 tensor .*layers\.1\.mlp\.up_proj"):
        build_from(source, tmp_path / "out")


def test_several_recipes_go_into_folders_of_their_own(store, recipe, tmp_path):
    good = shutil.copy(recipe(store.checkpoint("llava")), tmp_path / "good.yaml")

    result = invoke("build", recipe("./absent"), good, "-o", tmp_path / "all", "--dry-run")

    assert result.exit_code == 2
    assert str(tmp_path / "all" / "good") in result.stdout
