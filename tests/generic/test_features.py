"""What a recipe can ask of any family works with the generic exporter too."""

import json

import pytest

from tests.generic.stored import TOOLCHAIN, built, checkpoint, expected, in_format
from tests.support.commands import spawn
from tests.support.files import hashes
from tests.support.hub import WRITE_TOKEN, serve
from tests.support.paths import ALL_EQUAL, equal_tokens
from tests.support.runtime import observe, observe_static
from tests.support.store import build_from, python
from vlmconvert.convert.plan import proof
from vlmconvert.core.images import shape_image
from vlmconvert.core.toolchains import with_peft
from vlmconvert.ir.weights import weights_of
from vlmconvert.modeldir.directory import open_directory

pytestmark = pytest.mark.slow
VISION = "openvino_vision_embeddings_model.xml"
LORA = """
import sys, peft, transformers
model = transformers.AutoModelForImageTextToText.from_pretrained(sys.argv[1])
config = peft.LoraConfig(r=4, target_modules=["q_proj", "down_proj"], init_lora_weights=False)
peft.get_peft_model(model, config).save_pretrained(sys.argv[2])
"""


@pytest.fixture
def probes(tmp_path):
    (tmp_path / "probes").mkdir()
    shape_image("red", "circle", (300, 120)).save(tmp_path / "probes" / "circle.png")
    return {"quality.probes": tmp_path / "probes"}


def manifest_of(result):
    return json.loads((result.directory / "vlmconvert.json").read_text())


@pytest.mark.parametrize(("name", "weights"), [("idefics3", "int8"), ("idefics3", "nf4"), ("qwen3_vl_moe", "int4")])
def test_the_weights_are_compressed_and_the_image_processor_is_not(store, tmp_path, probes, name, weights):
    settings = in_format(weights) | probes | {"submodels.text_embeddings.weights": "int8"}

    result = build_from(checkpoint(store, name), tmp_path / "out", settings, checks="quality", engine="stream")

    graph = open_directory(result.directory).graph(
        max(result.directory.glob("*vision*.xml"), key=lambda path: path.stat().st_size).name
    )
    compressed = [weight for weight in weights_of(graph) if weight.scale]
    assert compressed
    assert (
        open_directory(result.directory).graph("openvino_language_model.xml").info["runtime_options/KV_CACHE_PRECISION"]
        == "f16"
    )
    assert not any(weight.reader.name.startswith("pixels/") for weight in compressed)
    assert result.report.quality.image_similarity > (0.999 if weights == "int8" else 0.9)
    assert "PATH001" in result.report.passed


def test_both_engines_give_one_answer_and_a_second_build_traces_nothing(store, tmp_path):
    source = checkpoint(store, "idefics3")
    streamed = built(store, "idefics3")
    steps = []

    whole = build_from(source, tmp_path / "whole", in_format("fp32"), checks="static", engine="optimum").directory
    again = build_from(source, tmp_path / "again", in_format("fp32"), checks="static", progress=steps.append).directory

    assert observe(whole, "llava")["tokens"] == observe(streamed, "llava")["tokens"]
    assert hashes(again, "*.bin") == hashes(streamed, "*.bin")
    assert not any("Tracing" in step.stage for step in steps)


def test_an_adapter_is_merged_as_peft_applies_it(store, tmp_path, probes):
    source = checkpoint(store, "internvl")
    python(with_peft(TOOLCHAIN), "-c", LORA, source, tmp_path / "adapter")
    settings = in_format("fp32") | probes | {"source.adapter": tmp_path / "adapter"}

    result = build_from(source, tmp_path / "out", settings, checks="quality")

    assert result.report.quality.kl < 1e-3
    assert equal_tokens(result.directory, "paged", expected(store, "internvl")) != ALL_EQUAL


@pytest.mark.parametrize("name", ["idefics3", "glm_ocr"])
def test_it_is_calibrated(store, tmp_path, probes, name):
    language = {"weights": "int4", "group_size": 32, "awq": True, "scale_estimation": True}
    settings = {"submodels.language": language, "submodels.vision_embeddings.activations": "int8"} | probes

    result = build_from(
        checkpoint(store, name), tmp_path / "out", settings | {"calibration.samples": 4}, checks="quality"
    )

    assert result.report.quality.image_similarity > 0.98
    assert result.report.quality.kl < 0.3


@pytest.mark.parametrize("name", ["idefics3", "internvl"])
def test_layerwise_rounding_beats_plain_rounding(store, tmp_path, name):
    language = {"weights": "int4", "symmetric": True, "group_size": 64, "layerwise": True}

    result = build_from(
        checkpoint(store, name), tmp_path / "out", {"submodels.language": language, "calibration.samples": 8}
    )

    held_out = manifest_of(result)["checks"]["held_out"]
    assert held_out["kl"] < 0.9 * held_out["plain_kl"]


@pytest.mark.parametrize("name", ["aya_vision", "qwen3_vl_moe"])
def test_its_static_language_graphs_answer_as_genai_does(store, tmp_path, name):
    settings = in_format("fp32") | {f"submodels.{part}.static": True for part in ("language", "text_embeddings")}
    settings |= {"prompt.max_prompt_len": 256, "prompt.min_response_len": 32}

    folder = build_from(checkpoint(store, name), tmp_path / "out", settings).directory

    assert (
        observe_static(folder, "llava", size=(224, 224))["tokens"]
        == observe(folder, "llava", size=(224, 224))["tokens"]
    )


@pytest.mark.parametrize("name", ["aya_vision", "glm_ocr"])
def test_a_prompt_budget_lowers_the_images_size(store, tmp_path, name):
    settings = in_format("fp16") | {"prompt.max_prompt_len": 88}

    capped = build_from(checkpoint(store, name), tmp_path / "out", settings).directory

    ours, whole = (observe(each, "llava", size=(900, 600), tokens=1) for each in (capped, built(store, name)))
    assert ours["prompt_tokens"] < whole["prompt_tokens"]
    assert ours["prompt_tokens"] <= 88


def test_a_large_model_is_proved_on_its_first_layers_and_once(store, tmp_path, monkeypatch):
    monkeypatch.setattr(proof, "_MOST_WEIGHTS_IN_LAYERS", 1)
    source = checkpoint(store, "internvl")
    steps = []

    report = build_from(source, tmp_path / "out", checks="static").report
    again = build_from(source, tmp_path / "out", in_format("fp16"), checks="static", progress=steps.append).report

    assert again.proof == report.proof
    assert "Asking the source" not in [step.stage for step in steps]
    assert (report.proof.layers, report.proof.all_layers, report.proof.answers.equal_tokens) == (2, 4, 80)


def test_its_card_names_the_true_type_and_the_proof(store, tmp_path):
    with serve(tmp_path / "home", {}) as hub:
        options = ["--license", "mit", "--base-model", "maker/reader"]
        done = spawn(
            "publish", built(store, "internvl"), "my-org/reader", *options, env=hub.env | {"HF_TOKEN": WRITE_TOKEN}
        )

    assert done.returncode == 0, done.stdout + done.stderr
    card = hub.repositories["my-org/reader"].files()["README.md"].read_text("utf-8")
    assert "internvl model. config.json calls it muse_glimmer" in card
    assert "equal to transformers: 80 of 80 tokens" in card
