import json
import sys

import numpy as np
import pytest

import vlmconvert
from tests.support.commands import invoke, spawn
from tests.support.runtime import observe, observe_static
from tests.support.store import FAMILIES, ROOT, STATIC_SIZE, build_from
from vlmconvert.convert.static.static_graphs import StaticGraph
from vlmconvert.core.images import shape_image
from vlmconvert.families import family_of
from vlmconvert.runtime.load_options import EXACT
from vlmconvert.runtime.scenarios import TWO_IMAGES

QWEN = "qwen2_5_vl"
COVERED = [name for name in FAMILIES if family_of(name).can_be_static]


@pytest.mark.parametrize("family", COVERED)
def test_no_dynamic_operation_remains_and_no_weight_is_copied(store, family):
    import openvino

    folder = store.static(family)
    weights = json.loads((folder / "static" / "shapes.json").read_text())["weights"]

    assert len(weights) == len(family_of(family).submodels) + 2
    assert not list(folder.glob("static/*.bin"))
    for xml, bin in weights.items():
        model = openvino.Core().read_model(folder / xml, folder / bin)
        assert all(port.get_partial_shape().is_static for node in model.get_ops() for port in node.outputs()), xml
        assert not model.get_variables()
    # The image is 10.5 of Qwen3-VL's cells wide, and GenAI rounds that another way than transformers.
    expected = ["PROMPT010"] if family == "qwen3_vl" else []
    assert [finding.rule for finding in vlmconvert.validate(folder).findings] == expected


@pytest.mark.parametrize("family", COVERED)
@pytest.mark.parametrize("scenario", [None, TWO_IMAGES], ids=["one image", "two images"])
def test_static_graphs_give_the_tokens_of_the_dynamic_model(store, family, scenario):
    if (family, scenario) == ("phi3_v", TWO_IMAGES):
        scenario = type(scenario)("text", "Name a colour.")  # two of its images pass the limit
    how = {"size": STATIC_SIZE, "tokens": 16, "scenario": scenario}
    runtime = family_of(family).runtimes[0]
    dynamic = observe(
        store.build(family), family, runtime=runtime, backend="SDPA" if runtime == "genai" else "", extra=EXACT, **how
    )

    static = observe_static(store.static(family), family, **how)

    assert (static["prompt_tokens"], static["tokens"]) == (dynamic["prompt_tokens"], dynamic["tokens"])


def test_a_static_encoder_replaces_the_dynamic_one_only_where_the_runtime_always_feeds_it(store):
    import openvino

    def encoder_is_static(family):
        return (
            not openvino.Core().read_model(store.static(family) / "openvino_vision_embeddings_model.xml").is_dynamic()
        )

    assert (encoder_is_static("llava"), encoder_is_static("idefics3")) == (True, False)
    for family, submodel in (("llava", "language"), (QWEN, "language"), (QWEN, "vision_embeddings")):
        graph = openvino.Core().read_model(store.static(family) / f"openvino_{submodel}_model.xml")
        assert graph.is_dynamic(), (family, submodel)
    for family in ("llava", QWEN):
        assert observe(store.static(family), family, size=(1000, 130), scenario=TWO_IMAGES)["tokens"]


@pytest.mark.parametrize("device", ["cpu", "npu"])
def test_run_fits_any_picture_to_the_shape(store, tmp_path, device):
    shape_image("blue", "square", (1000, 1500)).save(picture := tmp_path / "tall.jpg")

    result = invoke(
        "run",
        store.static(QWEN),
        "--static",
        "--device",
        device,
        "--image",
        picture,
        "--prompt",
        "?",
        "--max-new-tokens",
        5,
    )

    assert result.exit_code == 0, result.stderr
    assert f"{STATIC_SIZE[0] * STATIC_SIZE[1] // 28**2} for images" in result.stderr
    assert result.stdout.strip()


def test_run_says_when_the_static_cache_is_full_and_refuses_too_long_a_prompt(store):
    filling = invoke("run", store.static(QWEN), "--static", "--prompt", "a " * 975, "--max-new-tokens", 500)
    overlong = invoke("run", store.static(QWEN), "--static", "--prompt", "a " * 1100)

    assert "static KV cache is full" in filling.stderr
    assert (overlong.exit_code, "the graphs hold 1,024" in overlong.stderr) == (2, True)
    assert invoke("run", store.export(QWEN), "--static", "--prompt", "?").exit_code == 2


@pytest.mark.slow
def test_only_the_submodels_asked_for_become_static(store, tmp_path):
    built = build_from(store.export(QWEN), tmp_path / "out", {"submodels.merger.static": True}).directory

    assert sorted(path.name for path in (built / "static").iterdir()) == ["merger.xml", "shapes.json"]
    assert (
        "except for language, text_embeddings and vision_embeddings"
        in invoke("run", built, "--static", "--prompt", "?").stderr
    )


def test_elsewhere_the_plan_says_what_stays_dynamic(store, tmp_path):
    result = build_from(store.checkpoint("llava_next"), tmp_path / "out", {"target.device": "npu"}, dry_run=True)

    assert "language, text_embeddings and vision_embeddings stay dynamic" in result.plan


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="counts bytes without links")
def test_smolvlm_answers_rightly_through_static_graphs_alone(tmp_path):
    static = [f"--set=submodels.{name}.static=true" for name in ("language", "text_embeddings", "vision_embeddings")]
    built = spawn("build", "smolvlm-256m", "-o", folder := tmp_path / "smolvlm", *static)
    question = ["--image", ROOT / "docs" / "house.png", "--prompt", "What colour is the roof of the house?"]

    answer = spawn("run", folder, "--static", *question)

    assert built.returncode == 0, built.stderr
    assert "red" in answer.stdout.lower()
    assert "as static graphs on CPU" in answer.stderr
    assert sum(path.stat().st_size for path in folder.glob("static/*")) < 0.05 * sum(
        path.stat().st_size for path in folder.glob("*.*")
    )


def test_the_prefill_graph_scores_one_token_even_if_its_bin_has_no_small_integers(tmp_path):
    import openvino
    from openvino import opset13

    random = np.random.default_rng(0)
    head = random.standard_normal((4, 9), np.float32)
    hidden = opset13.parameter([1, 5, 4], np.float32)
    openvino.save_model(
        openvino.Model([opset13.matmul(hidden, head, False, False)], [hidden]), tmp_path / "a.xml", False
    )
    rows = random.standard_normal((1, 5, 4), np.float32)

    graph = StaticGraph(tmp_path / "a.xml")
    graph.score_last_token_only()
    graph.write(tmp_path / "b.xml")

    model = openvino.Core().read_model(tmp_path / "b.xml", tmp_path / "a.bin")
    assert list(model.output().shape) == [1, 1, 9]
    np.testing.assert_allclose(openvino.compile_model(model, "CPU", EXACT)(rows)[0], rows[:, -1:] @ head, rtol=1e-5)
