"""Rotation and layerwise rounding, through builds of small random checkpoints."""

import json
import re
import subprocess
import time

import pytest

import vlmconvert
from tests.support.adapters import adapter_for
from tests.support.commands import COMMAND, invoke
from tests.support.files import hashes
from tests.support.store import WITH_CHECKPOINT, build_from, everywhere
from vlmconvert.convert.plan.planner import make_plan
from vlmconvert.convert.recipe.reading import load_recipe
from vlmconvert.convert.source.weight_files import tensors_in
from vlmconvert.core.cache import Part, cache_folder
from vlmconvert.core.images import shape_image
from vlmconvert.families import family_of
from vlmconvert.runtime.compiler.choosing import offline_compiler

QWEN = "qwen2_5_vl"
COVERED = [family for family in WITH_CHECKPOINT if family_of(family).decoder]
PLAIN = {"weights": "int4", "symmetric": True, "group_size": -1}
FITTED = PLAIN | {"layerwise": True}
LANGUAGE = "openvino_language_model"


@pytest.fixture
def probes(tmp_path):
    (folder := tmp_path / "probes").mkdir()
    shape_image("red", "circle", (64, 64)).save(folder / "a.png")
    shape_image("blue", "square", (90, 60)).save(folder / "b.png")
    (folder / "probes.csv").write_text("image,prompt\na.png,What is it?\nb.png,Which colour?\n,Say hello\n")
    return folder


def fitted_qwen(store):
    settings = {"submodels.language": FITTED, "calibration.samples": 8}
    return store.once("layerwise-qwen", lambda to: build_from(store.checkpoint(QWEN), to, settings))


@pytest.mark.slow
def test_it_loses_far_less_than_plain_rounding_in_the_same_graph(store, probes, tmp_path):
    source = store.checkpoint(QWEN)
    folder = fitted_qwen(store)
    plain = build_from(source, tmp_path / "plain", {"submodels.language": PLAIN}, checks="static")

    ours, theirs = (vlmconvert.validate(built, against=source, probes=probes) for built in (folder, plain.directory))

    assert ours.quality.kl < 0.7 * theirs.quality.kl
    assert (ours.quality.image_similarity > 0.99, "QUAL001" in ours.passed) == (True, True)
    checks = json.loads((folder / "vlmconvert.json").read_text())["checks"]
    assert checks["held_out"]["kl"] < checks["held_out"]["plain_kl"]
    assert checks["held_out"]["plain_kl"] == pytest.approx(theirs.quality.kl, rel=0.6)
    assert [run["runtime"] for run in checks["runs"]] == ["genai"]
    operations = [(built / f"{LANGUAGE}.xml").read_text().count("<layer ") for built in (folder, plain.directory)]
    assert operations[0] == operations[1]
    assert "plain rounding to int4, and what that loses was not measured" in plain.notes[-1]


@pytest.mark.slow
@pytest.mark.parametrize("family", [name for name in COVERED if family_of(name).decoder.can_rotate])
def test_a_rotated_fp32_build_gives_its_sources_logits(store, probes, tmp_path, family):
    settings = everywhere(family, "fp32") | {"submodels.language.rotate": True, "quality.probes": probes}

    built = build_from(store.checkpoint(family), tmp_path / "out", settings)

    assert built.report.quality.kl < 1e-6
    assert built.report.quality.image_similarity > 0.9999
    assert json.loads((built.directory / "config.json").read_text())["residual_rotation"] == "hartley"


@pytest.mark.slow
def test_a_tied_model_is_untied_to_be_rotated(store, probes, tmp_path):
    tie = "model.config.tie_word_embeddings = model.config.text_config.tie_word_embeddings = True; model.tie_weights()"
    source = store.resaved(QWEN, "tied-to-rotate", f"{tie}; model.save_pretrained(to); processor.save_pretrained(to)")
    settings = everywhere(QWEN, "fp32") | {"submodels.language.rotate": True, "quality.probes": probes}

    built = build_from(source, tmp_path / "out", settings)

    assert not any("lm_head" in tensor.name for tensor in tensors_in(source))
    assert built.report.quality.kl < 1e-6


@pytest.mark.slow
@pytest.mark.parametrize("family", [name for name in COVERED if name not in (QWEN, "qwen2_vl", "smolvlm")])
def test_each_family_gains_in_groups(store, tmp_path, family):
    settings = {"submodels.language": FITTED | {"group_size": 64}, "calibration.samples": 8}

    built = build_from(store.checkpoint(family), tmp_path / "out", settings)

    held_out = json.loads((built.directory / "vlmconvert.json").read_text())["checks"]["held_out"]
    assert held_out["kl"] < 0.9 * held_out["plain_kl"]
    assert built.report.runs


@pytest.mark.slow
def test_the_swaps_of_a_rotated_model_name_the_submodel_that_loses(store, probes):
    report = vlmconvert.validate(fitted_qwen(store), against=store.checkpoint(QWEN), probes=probes, max_kl=1e-4)

    (error,) = report.errors
    assert (error.rule, error.file, "calibration.data" in error.fix) == ("QUAL002", f"{LANGUAGE}.xml", True)
    assert max(swap.kl for swap in report.quality.swaps) < 1.3 * report.quality.kl


@pytest.mark.slow
def test_a_killed_build_goes_on_from_its_last_layer_to_the_same_bytes(store, recipe, tmp_path, monkeypatch):
    expected = hashes(fitted_qwen(store), "openvino_*.bin")
    monkeypatch.setenv("VLMCONVERT_CACHE", str(tmp_path / "cache"))
    path = recipe(store.checkpoint(QWEN), f"submodels: {{language: {json.dumps(FITTED)}}}\ncalibration: {{samples: 8}}")
    with subprocess.Popen([*COMMAND, "build", path, "-o", tmp_path / "out"]) as first:
        while first.poll() is None and not list(cache_folder(Part.RESUMABLE).glob("fit-*/layer-0.npz")):
            time.sleep(0.01)
        first.kill()
    (layer,) = cache_folder(Part.RESUMABLE).glob("fit-*/layer-0.npz")
    written = layer.stat().st_mtime_ns
    assert not (layer.parent / "ended.json").exists()

    built = vlmconvert.build(path, tmp_path / "out", checks="static")

    assert (hashes(built.directory, "openvino_*.bin"), layer.stat().st_mtime_ns) == (expected, written)
    assert not (layer.parent / "work").exists()
    layer.write_bytes(b"damaged")
    assert hashes(vlmconvert.build(path, tmp_path / "out", checks="static").directory, "openvino_*.bin") == expected
    (layer.parent / "ended.json").unlink()
    layer.write_bytes(b"")
    assert hashes(vlmconvert.build(path, tmp_path / "out", checks="static").directory, "openvino_*.bin") == expected


@pytest.mark.slow
def test_auto_tries_it_and_keeps_it_where_plain_rounding_misses(store, probes, tmp_path):
    source = store.checkpoint(QWEN)
    reached = vlmconvert.validate(fitted_qwen(store), against=source, probes=probes).quality.kl
    settings = {"submodels.language": {"weights": "auto", "symmetric": True}, "calibration.samples": 8}

    built = build_from(source, tmp_path / "out", settings | {"quality": {"max_kl": 1.1 * reached, "probes": probes}})

    assert [trial.setting for trial in built.report.quality.trials] == [
        "int4 symmetric channel-wise",
        "int4 symmetric channel-wise, rotated, layerwise",
    ]
    assert hashes(built.directory, "openvino_*.bin") == hashes(fitted_qwen(store), "openvino_*.bin")


@pytest.mark.slow
@pytest.mark.skipif(offline_compiler() is None, reason="the NPU compiler needs Wine")
def test_the_result_compiles_for_the_npu(store):
    report = vlmconvert.validate(fitted_qwen(store), npu="lunar-lake", select=["NPU003"])

    assert [entry.ok for entry in report.compiles] == [True]


@pytest.mark.parametrize(
    ("family", "language", "says"),
    [
        ("qwen3_5", "layerwise: true", "layers of Qwen3.5 are not known"),
        ("gemma3", "rotate: true", "norm after each projection"),
        (QWEN, "layerwise: true, symmetric: false", "symmetric weights"),
        (QWEN, "layerwise: true, gptq: true", "takes the place of"),
        (QWEN, "layerwise: true, ratio: 0.5", "no ratio"),
    ],
)
def test_what_it_cannot_do_is_refused_at_planning(store, recipe, family, language, says):
    result = invoke(
        "build",
        recipe(store.checkpoint(family), f"submodels: {{language: {{weights: int4, {language}}}}}"),
        "--dry-run",
    )

    assert (result.exit_code, says in " ".join(result.stderr.split())) == (2, True)


def test_the_plan_states_the_cost_and_how_to_switch_it_off(store, recipe):
    path = recipe(store.checkpoint(QWEN), f"submodels: {{language: {json.dumps(FITTED)}}}")

    few, many = (make_plan(load_recipe(path, {"calibration.samples": count})).needs for count in (8, 800))
    text = vlmconvert.build(path, dry_run=True).plan

    assert (many.layerwise.products > 20 * few.layerwise.products, many.memory) == (True, few.memory)
    assert re.search(r"layerwise +about \d+ s on this CPU and .* of memory, for 96 samples; .*layerwise=false", text)


def pages(folder, count, edge):
    folder.mkdir()
    for number in range(count):
        shape_image("red", "circle", (edge, edge + number % 2)).save(folder / f"{number}.png")
    return {"submodels.language": FITTED, "calibration.data": str(folder)}


def test_fewer_long_samples_are_planned_than_short_ones(store, recipe, tmp_path):
    def planned(edge, **more):
        settings = pages(tmp_path / f"{edge}-{len(more)}", 90, edge) | more
        return make_plan(load_recipe(recipe(store.checkpoint(QWEN)), settings)).fit_samples.count

    # An image of 448x448 takes 256 tokens, the prompt 30 and the answer 128. Of those, 86 fit into 36,000.
    assert (planned(56), planned(448), planned(448, quality={"image_tokens": 16})) == (90, 86, 90)


@pytest.mark.slow
def test_the_users_pages_are_fitted_in_the_size_in_which_the_model_will_see_them(store, tmp_path):
    settings = pages(tmp_path / "pages", 2, 448)

    def weights(name, **more):
        built = build_from(store.checkpoint(QWEN), tmp_path / name, settings | more, checks="static")
        return hashes(built.directory)[f"{LANGUAGE}.bin"]

    shrunk, whole = (weights(str(tokens), quality={"image_tokens": tokens}) for tokens in (16, 9999))
    assert shrunk != weights("default") == whole
    assert json.loads((tmp_path / "default/vlmconvert.json").read_bytes())["checks"]["held_out"]["tokens"] > 128


def test_the_source_may_say_more_about_a_longer_prompt(store, recipe, tmp_path):
    shape_image("red", "circle", (448, 448)).save(tmp_path / "page.png")

    def answer_tokens(images):
        (tmp_path / "train.json").write_text(json.dumps([{"prompt": "Read.", "images": ["page.png"] * images}]))
        settings = {"submodels.language": FITTED, "calibration.data": str(tmp_path / "train.json")}
        return make_plan(load_recipe(recipe(store.checkpoint(QWEN)), settings)).fit_samples.answer_tokens

    assert list(map(answer_tokens, (0, 1, 4))) == [128, (256 + 30) // 2, 384]


@pytest.mark.slow
def test_an_adapter_is_merged_before_the_fit(store, probes, tmp_path):
    adapted = {"source.adapter": str(adapter_for(store, QWEN)), "quality.probes": str(probes)}

    def loss(name, settings):
        return build_from(store.checkpoint(QWEN), tmp_path / name, adapted | settings).report.quality

    fitted = loss("fitted", {"submodels.language": FITTED, "calibration.samples": 8})
    plain = loss("plain", {"submodels.language": PLAIN})

    assert "unmerged in PEFT" in fitted.reference
    assert fitted.kl < 0.8 * plain.kl
    assert (
        vlmconvert.validate(tmp_path / "fitted", against=store.checkpoint(QWEN), probes=probes).quality.kl
        > 2 * fitted.kl
    )


@pytest.mark.slow
def test_ignored_layers_stay_in_floats_and_the_rest_loses_less_for_it(store, probes, tmp_path):
    source = store.checkpoint(QWEN)
    settings = {"submodels.language": FITTED | {"ignored_layers": ["up_proj", "layers.0.mlp.down_proj", "v_proj"]}}
    built = build_from(source, tmp_path / "out", settings | {"calibration.samples": 8})

    some, every = (
        vlmconvert.validate(each, against=source, probes=probes) for each in (built.directory, fitted_qwen(store))
    )

    in_int4 = [
        (each / f"{LANGUAGE}.xml").read_text().count('element_type="i4"')
        for each in (built.directory, fitted_qwen(store))
    ]
    layers = json.loads((source / "config.json").read_text())["text_config"]["num_hidden_layers"]
    assert in_int4 == [5 * layers - 1, 7 * layers]
    assert some.quality.kl < 0.9 * every.quality.kl


def test_gemma_goes_without_rotation_and_the_plan_says_so(store, recipe):
    plan = make_plan(load_recipe(recipe(store.checkpoint("gemma3")), {"submodels.language": FITTED}))

    assert (plan.language.compression.layerwise, plan.language.compression.rotate) == (True, False)
    assert any("not rotated" in note for note in plan.notes)


@pytest.mark.parametrize("override", ["weights=int8", "weights=nf4", "gptq=true", "layerwise=false"])
def test_a_shipped_recipe_still_takes_the_overrides_that_rule_it_out(store, override):
    overrides = [f"source.model={store.checkpoint(QWEN)}", f"submodels.language.{override}"]

    compression = make_plan(load_recipe("qwen2.5-vl-3b-npu", overrides)).language.compression

    assert (compression.layerwise, compression.rotate) == (False, False)


def test_without_the_key_rounding_stays_plain(store, recipe):
    plan = make_plan(load_recipe(recipe(store.checkpoint(QWEN), "target: {device: npu}")))

    assert plan.language.compression == plan.language.compression.plain
    assert plan.resolved_recipe["submodels"]["language"].keys().isdisjoint({"layerwise", "rotate"})


def test_cuda_without_a_gpu_is_refused_before_the_export(store, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    stages = []
    settings = {"submodels.language": FITTED, "calibration.device": "cuda"}

    with pytest.raises(vlmconvert.UsageError, match="no CUDA GPU"):
        build_from(store.checkpoint(QWEN), tmp_path / "out", settings, progress=lambda step: stages.append(step.stage))

    assert stages[-1] == "Looking for the GPU"
