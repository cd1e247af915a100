"""The settings that optimum-cli has for 4-bit weights, against its own export with each."""

import pytest

import vlmconvert
from tests.support.files import hashes
from tests.support.store import build_from
from vlmconvert.convert.plan.planner import make_plan
from vlmconvert.convert.recipe.reading import load_recipe

FAMILY = "qwen2_5_vl"
LANGUAGE = "openvino_language_model.bin"
# The MLP's last layer has 256 input channels, and the others 128.
CASES = {
    "mxfp4": ({"weights": "mxfp4"}, "--group-size 32", "mxfp4 group 32 ("),
    "cb4": ({"weights": "cb4", "group_size": 64}, "--group-size 64", "cb4 group 64 ("),
    "all layers": ({"weights": "int4", "all_layers": True}, "--all-layers", "int4 asymmetric group 128"),
    "no backup": ({"weights": "int4", "backup_precision": "none"}, "--backup-precision none", "fp32 ("),
    "symmetric backup": ({"weights": "int4", "backup_precision": "int8_sym"}, "--backup-precision int8_sym", "int8 ("),
    "adjusted groups": (
        {"weights": "int4", "group_size": 256, "group_size_fallback": "adjust"},
        "--group-size 256 --group-size-fallback adjust",
        "group 256 (",
    ),
    "ignored misfits": (
        {"weights": "int4", "group_size": 256, "group_size_fallback": "ignore"},
        "--group-size 256 --group-size-fallback ignore",
        "fp32 (",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize(("settings", "options", "described"), CASES.values(), ids=CASES)
def test_streamed_weights_equal_optimum_clis(store, tmp_path, settings, options, described):
    theirs = store.export(FAMILY, "--weight-format", settings["weights"], *options.split())
    overrides = {"submodels.language": settings, "passes.later_turns": False}

    result = build_from(store.checkpoint(FAMILY), tmp_path / "out", overrides, engine="stream", checks="static")
    report = vlmconvert.validate(result.directory, run=True, ignore=["PATH"])

    assert hashes(result.directory, LANGUAGE) == hashes(theirs, LANGUAGE)
    assert report.findings == ()
    assert report.runs
    assert described in result.submodels[0].format
    stored = load_recipe(result.directory / "vlmconvert.json", {"source.model": str(store.checkpoint(FAMILY))})
    plan = make_plan(stored)
    assert plan.submodels[0].as_recipe().items() >= settings.items()
    graph_bytes = 6000 * len(plan.submodels[0].tensors)
    assert plan.needs.output["language"] - graph_bytes == pytest.approx((theirs / LANGUAGE).stat().st_size, rel=0.1)


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"weights": "mxfp4", "group_size": 64}, "always has groups of 32"),
        ({"weights": "mxfp4", "group_size_fallback": "adjust"}, "cannot be adjusted"),
        ({"weights": "int4", "group_size": 256}, "group_size_fallback: adjust"),
        ({"weights": "int4", "layerwise": True, "all_layers": True}, "takes no all_layers"),
        ({"weights": "int4", "layerwise": True, "group_size_fallback": "adjust"}, "one group size"),
    ],
)
def test_what_cannot_be_combined_is_refused_in_the_plan(store, tmp_path, settings, says):
    with pytest.raises(vlmconvert.UsageError, match=says):
        build_from(store.checkpoint(FAMILY), tmp_path / "out", {"submodels.language": settings}, dry_run=True)


@pytest.mark.slow
def test_with_int8_activations_the_cpu_multiplies_integers_and_the_answers_stay_close(store, tmp_path):
    import openvino

    overrides = {"submodels.vision_embeddings.activations": "int8", "calibration.samples": 6}

    result = build_from(store.checkpoint("llava"), tmp_path / "out", overrides, checks="quality")

    compiled = openvino.compile_model(result.directory / "openvino_vision_embeddings_model.xml", "CPU")
    steps = [node.get_rt_info() for node in compiled.get_runtime_model().get_ops()]
    types = [step["runtimePrecision"].astype(str) for step in steps if step["layerType"] == "FullyConnected"]
    assert types
    assert set(types) <= {"u8", "i8"}
    assert result.report.findings == ()
    assert result.report.quality.kl < 0.05
    assert result.submodels[-1].format == "int8, with quantized activations"
    stored = load_recipe(result.directory / "vlmconvert.json", {"source.model": str(store.checkpoint("llava"))})
    assert make_plan(stored).submodels[-1].compression.int8_activations


@pytest.mark.parametrize("submodel", ["language", "text_embeddings", "vision_embeddings"])
def test_int8_activations_are_for_symmetric_vision_submodels(store, tmp_path, submodel):
    overrides = {f"submodels.{submodel}": {"weights": "int8", "activations": "int8", "symmetric": False}}
    says = "the weights are symmetric" if submodel == "vision_embeddings" else "compute on an image"

    with pytest.raises(vlmconvert.UsageError, match=says):
        build_from(store.checkpoint(FAMILY), tmp_path / "out", overrides, dry_run=True)
