import json
import math
import shutil
import struct

import pytest

import vlmconvert
from tests.support.commands import spawn
from tests.support.files import edit_json
from tests.support.hub import serve
from tests.support.hub_state import COMMIT
from tests.support.tensor_files import read_tensors
from vlmconvert import RecipeError, UsageError
from vlmconvert.convert.plan.planner import make_plan
from vlmconvert.convert.recipe.reading import load_recipe

NPU = "target: {device: npu}\n"


def hollow_checkpoint(folder, width, layers=2):
    """Give a checkpoint other dimensions. The file is sparse, and only its header is real."""
    real = read_tensors(folder / "model.safetensors")
    shapes = {"model.embed_tokens.weight": [512, width]}
    shapes |= {f"model.layers.{layer}.mlp.wide.weight": [4 * width, width] for layer in range(layers)}
    shapes |= {name: shape for name, (_, shape, _) in real.items() if name.startswith("visual.")}
    shapes["model.norm.weight"] = [width]
    edit_json(folder / "config.json", text_config__num_hidden_layers=layers, tie_word_embeddings=True)
    header, end = {}, 0
    for name, shape in shapes.items():
        size = 2 * math.prod(shape)
        header[name], end = {"dtype": "BF16", "shape": shape, "data_offsets": [end, end + size]}, end + size
    with (folder / "model.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", len(text := json.dumps(header).encode())) + text)
        file.truncate(file.tell() + end)
    return folder


@pytest.fixture
def qwen(store, copy_of):
    return copy_of(store.checkpoint("qwen2_5_vl"))


@pytest.fixture
def plan(recipe):
    return lambda model, text="": make_plan(load_recipe(recipe(model, text)))


@pytest.mark.parametrize(
    ("width", "layers", "text", "expected"),
    [
        (576, 2, "", "int8 asymmetric"),
        (576, 2, "submodels: {language: {weights: int4}}", "int4 asymmetric group 64"),
        (2048, 64, "", "int4 asymmetric group 128"),
        (2048, 64, NPU, "int4 symmetric group 128"),
        (4096, 80, NPU, "int4 symmetric channel-wise"),
        (96, 2, "submodels: {language: {weights: nf4}}", "nf4 group 32"),
        (96, 2, NPU, "int4 symmetric channel-wise"),
    ],
)
def test_defaults_suit_the_layers_and_the_device(qwen, plan, width, layers, text, expected):
    language, *others = plan(hollow_checkpoint(qwen, width, layers), text).submodels

    assert str(language.compression) == expected
    assert {str(other.compression) for other in others} == {"int8 symmetric"}


def test_a_group_size_that_does_not_fit_names_the_channels_and_offers_one_that_does(qwen, plan):
    with pytest.raises(RecipeError) as error:
        plan(hollow_checkpoint(qwen, 576), "submodels:\n  language: {weights: int4, group_size: 128}\n  resampler: {}")

    misfit, unknown = error.value.problems
    assert (misfit.place.line, misfit.place.column) == (4, 41)
    assert "the 576 input channels of 2 layers" in misfit.message
    assert misfit.fix.startswith("Use group_size: 64,")
    assert "language, text_embeddings, vision_embeddings and merger" in unknown.fix


@pytest.mark.parametrize(
    ("family", "text", "says"),
    [
        (
            "qwen2_5_vl",
            NPU + "submodels: {language: {symmetric: false}}",
            "asymmetric int4 weights in groups",
        ),
        (
            "qwen2_5_vl",
            NPU + "prompt: {images: 4}\nsubmodels: {language: {ignored_layers: [lyaers]}}",
            "matches 'lyaers'",
        ),
        ("qwen2_5_vl", NPU + "prompt: {images: 4, image_size: 448}", "Raise prompt.max_prompt_len to 1,152"),
        ("qwen2_5_vl", "prompt: {image_size: 30000x20}", "more than 200 times"),
        ("qwen2_5_vl", "submodels: {vision_embeddings_merger: {}}", "Did you mean merger?"),
        ("qwen2_5_vl", "toolchain: {transformers: 4.53.3}", "with transformers 4.57 to 5.0"),
        ("qwen2_5_vl", "toolchain: {packages: [einops==0.8.2]}", "trust_remote_code"),
        ("qwen3_vl", "target: {runtime_version: 2025.4}", "needs OpenVINO GenAI 2026.1"),
        ("qwen2_5_vl", "target: {device: cpu, npu: lunar-lake}", "Set target.device to npu"),
        ("idefics3", "target: {runtime: genai, runtime_version: '2026.3'}", "Upgrade the runtime to 2026.4"),
        (
            "idefics3",
            "target: {device: npu, runtime: optimum}\nsubmodels: {language: {static: false}}",
            "every submodel static",
        ),
        ("minicpmv", "  trust_remote_code: true\n" + NPU + "submodels: {resampler: {weights: int8}}", "weights: fp16"),
        ("minicpmv", "", "set source.trust_remote_code to true"),
        (
            "phi3_v",
            "  trust_remote_code: true\n" + NPU + "prompt: {max_prompt_len: 256}",
            "Raise prompt.max_prompt_len",
        ),
    ],
)
def test_what_cannot_work_is_refused_with_its_cure(store, plan, family, text, says):
    with pytest.raises(RecipeError) as error:
        plan(store.checkpoint(family), text)

    assert says in str(error.value)


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (NPU + "submodels: {language: {weights: int8}}", "NPU guide asks for symmetric int4"),
        ("submodels: {language: {weights: int8, group_size: 64}}", "group_size has no effect on int8"),
        ("submodels: {vision_embeddings: {weights: int4}}", "keeps convolutions in int8"),
    ],
)
def test_what_merely_surprises_is_a_note(qwen, plan, text, says):
    assert any(says in note for note in plan(qwen, text).notes)


def replace_weights_with(name):
    return lambda folder: (folder / "model.safetensors").rename(folder / name)


def config(**changes):
    return lambda folder: edit_json(folder / "config.json", **changes)


@pytest.mark.parametrize(
    ("change", "says"),
    [
        (lambda folder: (folder / "config.json").write_text('{"model_type": "llama"}'), "takes no images"),
        (config(model_type="my_vlm"), "transformers 5.27.1 has no model of that type"),
        (replace_weights_with("model-q4_k_m.gguf"), "in GGUF"),
        (replace_weights_with("adapter_config.json"), "not UTF-8|not valid JSON"),
        (replace_weights_with("model-00001-of-00002.safetensors"), "nor an index"),
        (
            lambda folder: (folder / "model.safetensors").write_text("version https://git-lfs.github.com"),
            "git lfs pull",
        ),
        (lambda folder: (folder / "model.safetensors").open("r+b").truncate(100_000), "cut short"),
        (lambda folder: (folder / "config.json").write_text("{"), "not valid JSON"),
        (lambda folder: (folder / "preprocessor_config.json").unlink(), "source.base"),
        (config(text_config__num_hidden_layers=28), "states 28 layers, and its weights have 2"),
        (shutil.rmtree, "There is no folder"),
    ],
)
def test_a_source_that_cannot_be_converted_is_refused_by_name(qwen, plan, change, says):
    change(qwen)

    with pytest.raises(UsageError, match=says):
        plan(qwen)


def test_too_little_disk_is_refused_before_anything_is_written(qwen, recipe, tmp_path):
    layers = shutil.disk_usage(tmp_path).free // (8 * 16384**2) + 1

    with pytest.raises(vlmconvert.VlmconvertError, match=r"The build needs .* which has .* free"):
        vlmconvert.build(recipe(hollow_checkpoint(qwen, 16384, layers)), tmp_path / "out", engine="optimum")

    assert not list(tmp_path.glob("*out*"))


def test_a_dry_run_of_a_hub_model_fetches_no_weights_and_imports_no_torch(store, recipe, tmp_path):
    with serve(tmp_path, {"owner/tiny": store.checkpoint("qwen2_5_vl")}) as hub:
        env = {**hub.env, "PYTHONPROFILEIMPORTTIME": "1"}
        done = spawn(
            "build", recipe("https://huggingface.co/owner/tiny/tree/0123456"), "--dry-run", env=env, cwd=tmp_path
        )

    assert done.returncode == 0, done.stderr[-500:]
    assert f"owner/tiny at {COMMIT[:12]}" in done.stdout
    assert "merger" in done.stdout
    assert {file for file, _ in hub.downloads} <= {
        "chat_template.jinja",
        "config.json",
        "preprocessor_config.json",
        "tokenizer.json",
        "tokenizer_config.json",
    }
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "huggingface_hub" in imported
    assert not imported & {"torch", "transformers", "nncf", "openvino"}
    assert not (tmp_path / "output").exists()


@pytest.mark.parametrize(
    ("model", "text", "says"),
    [
        ("owner/gated", "", "Accept its terms"),
        ("owner/absent", "", "no such model"),
        ("owner/gated", "  revision: nope", "has no revision 'nope'"),
    ],
)
def test_the_hubs_refusals_are_explained(store, recipe, tmp_path, model, text, says):
    token = "hf_" + "s3cret" * 6
    with serve(tmp_path, {"owner/gated": store.checkpoint("llava")}, gated=["owner/gated"]) as hub:
        done = spawn("build", recipe(model, text), "--verbose", env={**hub.env, "HF_TOKEN": token}, cwd=tmp_path)

    assert done.returncode == 2
    assert says in done.stderr
    assert token not in done.stderr


def test_offline_without_a_cached_copy_says_what_to_fetch(recipe, tmp_path):
    done = spawn(
        "build", recipe("owner/tiny"), env={"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}, cwd=tmp_path
    )

    assert done.returncode == 1
    assert "hf download owner/tiny" in done.stderr
    assert "Traceback" not in done.stderr


def test_remote_code_that_is_not_there_is_refused(store, copy_of, plan):
    folder = copy_of(store.checkpoint("minicpmv"))
    (folder / "minicpmv.py").unlink()

    with pytest.raises(RecipeError, match=r"lacks minicpmv\.py"):
        plan(folder, "  trust_remote_code: true")
