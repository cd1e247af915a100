"""What is built is the model that was trained, however the trainer saved it."""

import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

import vlmconvert
from tests.support.adapters import adapter_for
from tests.support.files import edit_json, hashes
from tests.support.store import build_from, everywhere, python, toolchain_of
from tests.support.tensor_files import read_tensors, write_tensors
from vlmconvert.convert.weights.fetch import merge_request
from vlmconvert.core.toolchains import with_peft

QWEN = "qwen2_5_vl"


def compared(store, family, output, **options):
    overrides = everywhere(family, "fp32") | {"source.adapter": str(adapter_for(store, family))}
    overrides["quality"] = {"answer_tokens": 4}
    return build_from(store.checkpoint(family), output, overrides, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("depth", "examples"),
    [
        ("merged", 25),
        ("merged", 120),
        ("built", 8),
    ],
)
def test_every_way_to_save_gives_the_trained_logits_or_names_a_cause(store, tmp_path, depth, examples):
    printed = python(
        with_peft(toolchain_of(QWEN)), "-m", "tests.support.fine_tunes", store.kept, tmp_path, depth, examples
    )

    assert json.loads(printed.splitlines()[-1])["equal"] >= 0.75 * examples


@pytest.mark.slow
@pytest.mark.parametrize("family", [QWEN, "phi3_v", "minicpmv"])
def test_an_adapter_is_compared_with_peft_and_named(store, tmp_path, family):
    result = compared(store, family, tmp_path / "out")

    assert "unmerged in PEFT" in result.report.quality.reference
    assert result.report.quality.kl < 1e-5
    for text in (result.plan, "\n".join(result.notes), result.page.read_text()):
        assert f"adapter-{family}" in text
    record = json.loads((result.directory / "vlmconvert.json").read_text())["source"]["adapter"]
    assert record["sha256"] == hashes(adapter_for(store, family))["adapter_model.safetensors"]


@pytest.mark.slow
@pytest.mark.parametrize("family", [QWEN, "phi3_v"])
def test_the_comparison_notices_a_merge_that_loses_a_layer(store, tmp_path, monkeypatch, family):
    def without_the_head(plan, folder):
        request = merge_request(plan, folder)
        changes = (replace(c, low_rank=None) if "lm_head" in c.result.name else c for c in request.changes)
        return replace(request, changes=tuple(changes))

    monkeypatch.setattr("vlmconvert.convert.weights.fetch.merge_request", without_the_head)

    assert compared(store, family, tmp_path / "out").report.quality.kl > 1e-3


def in_bf16_but(source, keeps):
    tensors = read_tensors(source / "model.safetensors")
    noise = np.random.default_rng(0)
    for name, (_, shape, data) in tensors.items():
        values = np.frombuffer(data, np.float32)
        if dtype := next((dtype for word, dtype in keeps.items() if word in name), None):
            finer = values * noise.uniform(0.99, 1.01, len(values))
            tensors[name] = (dtype, shape, finer.astype({"F32": np.float32, "F16": np.float16}[dtype]).tobytes())
        else:
            tensors[name] = ("BF16", shape, (values.view(np.uint32) >> 16).astype(np.uint16).tobytes())
    write_tensors(source / "model.safetensors", tensors)
    return tensors


@pytest.mark.slow
@pytest.mark.parametrize("weights", ["int8", "fp32"])
def test_mixed_types_keep_their_values_in_both_engines(store, copy_of, tmp_path, weights):
    source = copy_of(store.checkpoint("llava"))
    tensors = in_bf16_but(source, {"norm": "F32", "projector": "F32", "lm_head": "F32", "o_proj": "F16"})
    overrides = everywhere("llava", weights)
    if weights == "int8":
        overrides["submodels.vision_embeddings.ignored_layers"] = ["linear_1"]

    for engine in ("stream", "optimum"):
        build_from(source, tmp_path / engine, overrides, engine=engine, checks="static")

    assert hashes(tmp_path / "stream", "*_model.bin") == hashes(tmp_path / "optimum", "*_model.bin")
    written = (tmp_path / "stream" / "openvino_vision_embeddings_model.bin").read_bytes()
    assert tensors["multi_modal_projector.linear_1.weight"][2] in written


@pytest.mark.slow
def test_a_leftover_quantization_config_and_a_removed_processor_class_build(store, copy_of, tmp_path):
    import transformers

    source = copy_of(store.checkpoint(QWEN))
    edit_json(source / "config.json", quantization_config={"quant_method": "bitsandbytes", "load_in_4bit": True})
    limits = {"min_pixels": 56 * 56, "max_pixels": 448 * 448}
    edit_json(source / "preprocessor_config.json", image_processor_type="Qwen2_5_VLImageProcessor", size=limits)

    built = build_from(source, tmp_path / "out", everywhere(QWEN, "fp16"), checks="static").directory

    assert hashes(built, "*_model.bin") == hashes(store.build(QWEN), "*_model.bin")
    assert "quantization_config" not in (built / "config.json").read_text()
    assert transformers.AutoProcessor.from_pretrained(built).image_processor.size["longest_edge"] == 448 * 448


@pytest.mark.parametrize("file", ["model.safetensors", "chat_template.jinja"])
def test_a_source_that_is_saved_again_during_the_build_fails_it(store, copy_of, tmp_path, file):
    source = copy_of(store.checkpoint("llava"))

    def save_again(step):
        if step.stage.startswith("Checking the directory" if file.endswith("jinja") else "Using the cached graphs"):
            shutil.copyfile(store.checkpoint("llava_next") / file, tmp_path / "next")
            (tmp_path / "next").replace(source / file)

    store.build("llava")  # with its graphs cached, each step is told as it begins
    with pytest.raises(vlmconvert.VlmconvertError, match=f"{file} changed during the build"):
        build_from(source, tmp_path / "out", everywhere("llava", "fp16"), checks="static", progress=save_again)
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_a_fallback_is_refused_before_it_starts_if_memory_is_short(store, tmp_path, monkeypatch):
    source = store.checkpoint("minicpmv")
    # As for a family that does not state which tensors it computes with.
    monkeypatch.setattr("vlmconvert.convert.export.weightless.traced_with_values", lambda *_: frozenset())
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=1 << 34, available=1 << 20))
    monkeypatch.setattr(psutil, "swap_memory", lambda: SimpleNamespace(free=0))

    with pytest.raises(vlmconvert.VlmconvertError, match=r"optimum engine needs about .* and 1.0 MB is free"):
        build_from(source, tmp_path / "out")


@pytest.mark.slow
def test_phi_exports_without_the_repository_that_its_config_names(store, copy_of, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    source = copy_of(store.checkpoint("phi3_v"))
    edit_json(source / "config.json", img_processor__model_name="nobody/no-such-encoder")

    built = build_from(source, tmp_path / "out", everywhere("phi3_v", "fp16"), checks="static").directory

    assert hashes(built, "*_model.bin") == hashes(store.build("phi3_v"), "*_model.bin")
