"""The NPU's pipeline, load settings, OVMS and memory, as far as a machine without them can tell."""

import re

import numpy as np
import pytest

import vlmconvert
from tests.checkpoints.common import VOCABULARY
from tests.support.cases import CASES
from tests.support.commands import invoke
from tests.support.files import edit_json
from tests.support.runtime import NPU, OLD_RUNTIME, observe, plain_answer
from tests.support.store import build_from
from vlmconvert.families import family_of
from vlmconvert.kinds import Device
from vlmconvert.modeldir.target import parse_bytes
from vlmconvert.runtime.devices import is_present

QWEN = "qwen2_5_vl"


@pytest.fixture
def uncapped(store, copy_of):
    folder = copy_of(store.export(QWEN))
    edit_json(folder / "preprocessor_config.json", max_pixels=12845056)
    return folder


def test_an_npu_run_covers_the_limit_compares_with_the_cpu_and_says_what_it_leaves_unproven(store):
    report = vlmconvert.validate(
        store.export(QWEN), device="npu", max_prompt_len=640, run=True, ignore=["NPU002", "PATH004"]
    )

    (run,), (note,) = report.runs, report.findings
    assert (run.device, run.scenarios[-1]) == (
        "the NPU plugin's pipeline, executed by the CPU",
        "a prompt at the limit",
    )
    assert run.hardware == "cpu"
    assert "driver and arithmetic" in note.message
    assert {"PATH001", "RUN008"} <= set(report.passed)


def test_the_prompt_at_the_limit_has_exactly_the_limit(store):
    from dataclasses import replace

    from vlmconvert.families import ROW, ImageLayout
    from vlmconvert.runtime.scenarios import AT_THE_LIMIT

    layout = ImageLayout(f"<|vision_start|>{ROW * 256}<|vision_end|>", ())
    exact, past = (
        observe(store.export(QWEN), QWEN, device="npu", scenario=replace(AT_THE_LIMIT, fills=(n, layout)))
        for n in (1024, 1025)
    )

    assert exact["prompt_tokens"] == 1024
    assert "up to 1024 tokens" in past


@pytest.mark.slow
def test_one_oversized_image_really_spoils_the_next_prompt_and_validate_predicts_it(uncapped):
    import openvino
    import openvino_genai

    pipeline = openvino_genai.VLMPipeline(uncapped, "NPU", **NPU)
    with pytest.raises(RuntimeError, match="up to 1024 tokens"):
        pipeline.generate("?", images=[openvino.Tensor(np.zeros((1344, 1344, 3), np.uint8))], max_new_tokens=1)
    with pytest.raises(RuntimeError, match=r"(?i)Prompt IDs size is less than tokenized history size"):
        pipeline.generate("Hello", max_new_tokens=1)

    assert [finding.rule for finding in vlmconvert.validate(uncapped, device="npu", image_size="1344x1344").errors] == [
        "PROMPT008"
    ]


@pytest.mark.slow
def test_the_prompt_that_overran_openvino_2025_1_is_refused(store):
    """There, 129 tokens under a limit of 128 gave `*roi_begin <= *max_dim` and an abort."""
    folder = store.build("llava")
    assert (
        "Prompt tokens: 128 of 128"
        in invoke("run", folder, "--max-prompt-len", 128, "--device", "npu", "--prompt", " a" * 119).stderr
    )

    result = invoke("run", folder, "--max-prompt-len", 128, "--device", "npu", "--prompt", " a" * 120)

    assert (result.exit_code, "takes 129 tokens" in result.stderr) == (2, True)


@pytest.mark.slow
def test_a_directory_built_for_2025_4_loads_in_2025_4(store, tmp_path):
    built = build_from(store.checkpoint(QWEN), tmp_path / "out", {"target.runtime_version": "2025.4"}).directory

    assert plain_answer(OLD_RUNTIME, built) == ["2025.4", "3"]


def test_the_properties_for_a_gpu_and_an_npu(store):
    on_npu = invoke("usage", store.export(QWEN), "--device", "npu", "--max-prompt-len", 2048).stdout
    on_gpu = invoke("usage", store.export(QWEN), "--device", "gpu", "--runtime", "optimum").stdout

    assert "{'DEVICE_PROPERTIES': {'NPU': {'MAX_PROMPT_LEN': 2048, 'MIN_RESPONSE_LEN': 128}}}" in on_npu
    assert "{'KV_CACHE_PRECISION': 'f16', 'CACHE_DIR': ''}" in on_gpu


@pytest.mark.slow
def test_a_cache_folder_in_the_model_is_reported_and_not_used(store, copy_of):
    folder = copy_of(store.export("llava"))

    result = invoke("validate", folder, "--run", "--property", f"CACHE_DIR={folder / 'cache'}")

    assert "SET002" in result.stdout
    assert not (folder / "cache").exists()


@pytest.mark.parametrize("target", [{"device": "npu"}, {"device": "gpu", "max_allocation": "1GB"}], ids=str)
def test_with_stated_limits_no_device_is_asked(store, monkeypatch, target):
    monkeypatch.setenv("VLMCONVERT_DEVICES", "none such")  # asking would raise

    assert "MEM001" in vlmconvert.validate(store.export("llava"), memory="8GB", **target).passed


def test_nothing_is_generated_for_rules_that_do_not_apply(store):
    assert vlmconvert.validate(store.export("llava"), run=True, select=["RUN005", "RUN006"]).runs == ()


@pytest.mark.slow
def test_each_static_graph_has_its_own_weights_on_the_npu(store):
    folder = store.static("idefics3")
    twice = sum((folder / f"openvino_{name}_model.bin").stat().st_size for name in ("language", "text_embeddings"))

    on_cpu, on_npu = (vlmconvert.validate(folder, device=device).memory for device in ("cpu", "npu"))

    assert on_npu.weights == on_cpu.weights + twice


def test_memory_grows_with_the_image_and_tells_how_many_fit(uncapped):
    small, large = (
        vlmconvert.validate(uncapped, device="gpu", memory="2GB", image_size=size).memory for size in ("448", "1344")
    )

    assert large.largest_buffer == 4 * (96 * 96) ** 2
    assert small.kv_cache == small.kv_cache_tokens * 2 * 2 * 2 * 32 * 2  # keys and values, layers, heads, width, f16
    assert small.images_that_fit > large.images_that_fit > 0
    fitting = {"device": "gpu", "memory": "2GB", "image_size": "1344", "select": ["MEM001"]}
    assert vlmconvert.validate(uncapped, concurrency=large.images_that_fit, **fitting).ok
    assert not vlmconvert.validate(uncapped, concurrency=large.images_that_fit + 1, **fitting).ok


def test_qwens_mask_spans_all_images_of_a_prompt(uncapped):
    stated = {"device": "gpu", "memory": "64GB", "max_allocation": "4GB", "image_size": "1176x840", "select": ["MEM"]}

    report = vlmconvert.validate(uncapped, images=22, **stated)

    assert report.memory.largest_buffer == 4 * (22 * 84 * 60) ** 2
    assert report.memory.vision > 2 * report.memory.largest_buffer  # one mask for windows, and one for whole images
    assert any("For 22 images of 1176x840" in finding.message for finding in report.findings)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "limit", "tokens"), [("llava", 1000, 1024), ("llava", 1100, 2048), ("gemma3", 1100, 1152)]
)
def test_the_npus_cache_has_the_lengths_that_its_plugin_rounds_to(store, family, limit, tokens):
    report = vlmconvert.validate(store.export(family), device="npu", max_prompt_len=limit, select=["MEM"])

    assert report.memory.kv_cache_tokens == tokens + 128


def test_genai_encodes_other_images_one_by_one(store):
    genai, optimum = (
        vlmconvert.validate(store.export("llava"), images=8, runtime=runtime, select=["MEM"]).memory
        for runtime in ("genai", "optimum")
    )

    assert optimum.vision == 8 * optimum.per_image
    assert genai.vision - genai.per_image == 7 * 4 * 3 * 56 * 56  # only their pixels add up


@pytest.mark.parametrize(("device", "size"), [("cpu", 4), ("gpu", 2)])
def test_an_encoders_activations_count_its_mlp_in_the_devices_type(store, device, size):
    memory = vlmconvert.validate(store.export("llava"), device=device, runtime="genai", select=["MEM"]).memory

    patches, width, mlp_width = 16, 64, 128
    assert memory.per_image == 4 * 3 * 56 * 56 + size * patches * (16 * width + 4 * mlp_width)


def test_optimum_holds_the_logits_of_a_whole_prompt(store):
    genai, optimum = (
        vlmconvert.validate(store.export("llava"), max_prompt_len=2000, runtime=runtime, select=["MEM"]).memory
        for runtime in ("genai", "optimum")
    )

    assert optimum.largest_buffer == 4 * 2000 * VOCABULARY
    assert optimum.prompt - genai.prompt == 2 * optimum.largest_buffer


@pytest.mark.parametrize(
    ("text", "size"), [("8GB", 8e9), ("8 g", 8e9), ("7,5 GB", 7.5e9), ("1GiB", 2**30), ("512mb", 512e6)]
)
def test_amounts_of_memory(text, size):
    assert parse_bytes(text) == size


def test_an_amount_without_a_unit_is_not_guessed(store):
    assert invoke("validate", store.export("llava"), "--memory", "8").exit_code == 2


def test_an_older_genai_takes_no_pixel_limit_from_size(store, copy_of):
    folder = copy_of(store.export(QWEN))
    size = {"shortest_edge": 3136, "longest_edge": 224 * 224}
    edit_json(folder / "preprocessor_config.json", min_pixels=None, max_pixels=None, size=size)

    old, new = (vlmconvert.validate(folder, runtime_version=v, select=["PROMPT"]).budget for v in ("2026.0", "2026.1"))

    assert old.image_tokens - new.image_tokens == 256 - 64


@pytest.mark.parametrize(
    ("family", "template"),
    [
        ("qwen3_5", "{% if absent is undefined %}Hello there{% endif %}"),
        ("gemma4", '{{ "Hello "\n  "there" }}'),
    ],
)
def test_genais_engine_really_needs_the_template_edits(store, family, template):
    import openvino_genai

    tokenizer, messages = openvino_genai.Tokenizer(store.export("llava")), [{"role": "user", "content": "?"}]

    assert tokenizer.apply_chat_template(messages, True, family_of(family).edited(template)) == "Hello there"
    with pytest.raises(RuntimeError):
        tokenizer.apply_chat_template(messages, True, template)


@pytest.mark.parametrize("device", [Device.GPU, Device.NPU])
def test_a_real_accelerator_does_the_run(store, monkeypatch, device):
    monkeypatch.setenv("VLMCONVERT_DEVICES", f"cpu, {device.plugin}")
    if not is_present(device):
        pytest.skip(f"this machine has no {device.plugin}")

    report = vlmconvert.validate(store.export(QWEN), device=device, run=True, select=["RUN"])

    assert report.ok, report.findings
    assert {run.hardware for run in report.runs} == {device}


def test_a_device_that_does_not_exist_cannot_be_allowed(store, monkeypatch):
    monkeypatch.setenv("VLMCONVERT_DEVICES", "cpu,cuda")

    result = invoke("validate", store.export("llava"), "--device", "gpu", "--select", "MEM")

    assert result.exit_code == 2
    assert "VLMCONVERT_DEVICES names cuda" in result.stderr


def test_a_failed_call_is_an_error_with_one_thread_too(store, copy_of):
    (case,) = (case for case in CASES if (case.rule, case.name) == ("PARAM005", "extra input"))
    folder = copy_of(sound := store.export(case.family))
    case.damage(folder, store)
    one_thread = {"INFERENCE_NUM_THREADS": 1}

    assert re.search(case.proof, observe(folder, case.family, extra=one_thread))
    assert observe(sound, case.family, extra=one_thread)["tokens"] == observe(sound, case.family)["tokens"]
