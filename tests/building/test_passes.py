"""The plan chooses the passes, a recipe can switch one off, and none can lose a weight."""

import json
import re
from dataclasses import replace

import numpy as np
import openvino
import pytest
from openvino import opset13

import vlmconvert
from tests.support.commands import invoke
from tests.support.files import hashes
from tests.support.runtime import observe, observe_static
from tests.support.store import ROOT, build_from, everywhere
from vlmconvert.convert.jobs import JobRunner
from vlmconvert.convert.passes import PASSES
from vlmconvert.convert.passes.edit_job import Edit, edit_finished
from vlmconvert.convert.passes.model import ChosenPass
from vlmconvert.convert.passes.stage import run_passes
from vlmconvert.convert.skeleton.traced import split
from vlmconvert.core.images import shape_image

FAMILY = "idefics3"
VISION = "openvino_vision_embeddings_model"
OFF = {"passes.patch_positions": False, "passes.tile_by_tile": False}
MATRIX = np.arange(64, dtype=np.float32).reshape(8, 8)


@pytest.fixture
def edited(tmp_path):
    """Runs an edit on a finished graph that multiplies by MATRIX, and returns what the result gives for ones."""
    parameter = opset13.parameter([1, 8], np.float32, name="rows")
    product = opset13.matmul(parameter, opset13.constant(MATRIX, name="matrix"), False, False)
    xml = tmp_path / "graph.xml"
    openvino.save_model(openvino.Model([product], [parameter]), xml, compress_to_fp16=False)

    def run(edit):
        chosen = ChosenPass(replace(PASSES[0], name="trial", edit=edit), (xml.name,), None)
        (tmp_path / "work").mkdir()
        assert edit_finished(Edit(xml, (chosen,), tmp_path / "work", xml.with_suffix(".bin")), print) == ["trial"]
        return openvino.compile_model(xml, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(np.ones((1, 8), np.float32))[0]

    return run


def product_in(model):
    return model.get_result().input_value(0).get_node()


def test_an_edit_keeps_the_weights_where_they_are(edited, tmp_path):
    def add_one(model, _):
        model.get_result().input(0).replace_source_output(opset13.add(product_in(model), np.float32(1)).output(0))
        return True

    assert edited(add_one).tolist() == [(MATRIX.sum(0) + 1).tolist()]
    assert (tmp_path / "graph.bin").read_bytes() == MATRIX.tobytes() + np.float32(1).tobytes()


def fold_the_weight(model, _):
    weight = product_in(model).input(1)
    weight.replace_source_output(opset13.constant(weight.get_source_output().get_node().data * 2).output(0))
    return True


def rename_the_input(model, _):
    model.input(0).get_tensor().set_names({"other"})
    return True


@pytest.mark.parametrize(("edit", "says"), [(fold_the_weight, "lost a weight"), (rename_the_input, "changed a port")])
def test_a_faulty_pass_stops_before_anything_is_written(edited, tmp_path, edit, says):
    before = hashes(tmp_path, "graph.*")

    with pytest.raises(AssertionError, match=f"trial has {says}"):
        edited(edit)

    assert hashes(tmp_path, "graph.*").items() >= before.items()


def test_the_guide_lists_every_pass_and_shows_one_as_it_is():
    guide = (ROOT / "docs" / "passes.md").read_text()

    assert re.findall(r"^\| `(\w+)` \|", guide.partition("\n## ")[0], re.MULTILINE) == [each.name for each in PASSES]
    assert (ROOT / "convert" / "passes" / "patch_positions.py").read_text() in guide


def plan_of(store, tmp_path, family, overrides):
    return build_from(store.checkpoint(family), tmp_path / "out", overrides, dry_run=True).plan


@pytest.mark.parametrize(
    ("family", "overrides", "passes"),
    [
        (FAMILY, {"target.runtime": "optimum"}, ["patch_positions and tile_by_tile"]),
        (FAMILY, {"target.runtime": "optimum", "passes.patch_positions": True}, ["patch_positions and tile_by_tile"]),
        (FAMILY, {}, ["served_prompt and tile_by_tile"]),
        (FAMILY, OFF, []),
        ("llava", {}, ["served_prompt"]),
        ("llava", {"target.runtime": "optimum"}, []),
    ],
)
def test_the_plan_names_its_passes(store, tmp_path, family, overrides, passes):
    assert re.findall(r"^passes +(.+)$", plan_of(store, tmp_path, family, overrides), re.MULTILINE) == passes


def test_a_switch_for_another_family_is_a_note(store, tmp_path):
    assert "passes.patch_positions has no effect" in plan_of(store, tmp_path, "llava", OFF)


@pytest.mark.parametrize(
    ("overrides", "says"),
    [
        ({"passes.patch_position": False}, "Did you mean patch_positions"),
        ({"passes.patch_positions": "maybe"}, "must be true or false"),
        ({"passes": ["patch_positions"]}, "must be a mapping"),
        (OFF | {"target.runtime": "genai"}, "Set target.runtime: optimum"),
    ],
)
def test_a_switch_that_cannot_work_is_refused(store, tmp_path, overrides, says):
    with pytest.raises(vlmconvert.RecipeError, match=says):
        plan_of(store, tmp_path, FAMILY, overrides)


def passes_of(folder):
    in_manifest = json.loads((folder / "vlmconvert.json").read_text())["passes"]
    assert list(vlmconvert.validate(folder, select=["FILE001"]).to_dict()["passes"]) == in_manifest
    return in_manifest


@pytest.fixture(scope="module")
def without_the_pass(store):
    settings = everywhere(FAMILY, "fp16") | everywhere(FAMILY, True, "static") | OFF
    settings["prompt"] = {"image_size": "224x224", "min_response_len": 64}
    return store.once("passes-off", lambda to: build_from(store.export(FAMILY), to, settings, checks="static"))


@pytest.mark.slow
def test_the_manifest_lists_the_passes_that_ran(store, without_the_pass):
    assert passes_of(store.build(FAMILY)) == ["patch_positions", "tile_by_tile"]
    assert passes_of(without_the_pass) == []


def test_without_its_pass_a_graph_keeps_the_bytes_of_optimum_cli(store, without_the_pass):
    def vision_of(folder):
        return hashes(folder, f"{VISION}.bin")

    assert vision_of(without_the_pass) == vision_of(store.export(FAMILY)) != vision_of(store.build(FAMILY))


def test_a_pass_that_is_off_is_skipped_by_its_rule_and_by_fix(without_the_pass, tmp_path):
    report = vlmconvert.validate(without_the_pass)
    fixed = invoke("fix", without_the_pass, "-o", tmp_path / "fixed")

    assert (report.ok, fixed.exit_code) == (True, 0)
    assert "switched the pass" in next(entry.reason for entry in report.skipped if entry.rule == "SHAPE009")
    assert hashes(tmp_path / "fixed", "*_model.*") == hashes(without_the_pass, "*_model.*")


@pytest.mark.slow
def test_without_the_pass_every_path_sees_the_positions_of_transformers_4_57(store, without_the_pass, tmp_path):
    """A fine-tune that was trained with that release has learned these."""
    how = {"size": (224, 224), "tokens": 20}
    shape_image("red", "circle", (224, 224)).save(tmp_path / "circle.png")

    expected = observe(store.export(FAMILY), FAMILY, runtime="optimum", **how)["tokens"]
    quality = vlmconvert.validate(without_the_pass, against=store.checkpoint(FAMILY), probes=tmp_path).quality

    assert observe_static(without_the_pass, FAMILY, **how)["tokens"] == expected != store.reference(FAMILY, 224, 20)
    assert (quality.top1, quality.image_similarity > 0.9999) == (1, True)


def test_a_passes_settings_are_part_of_the_caches_key(tmp_path):
    fed = opset13.parameter([1, 2], np.int64, name="patch_position_ids")
    xml = tmp_path / "graph.xml"
    openvino.save_model(openvino.Model([opset13.negative(fed)], [fed]), xml)
    steps = []
    runner = JobRunner(tmp_path, tmp_path / "log", steps.append)
    traced = replace(split(xml, xml.with_suffix(".bin"), runner.new_folder("skeleton")), key=str(tmp_path))

    def built_in(positions):
        (graph,) = run_passes([ChosenPass(PASSES[0], (xml.name,), [positions])], [traced], runner)
        return np.fromfile(graph.xml.with_suffix(".bin"), np.int64).tolist(), len(steps)

    assert [built_in([0, 1]), built_in([0, 2]), built_in([0, 1])] == [([0, 1], 1), ([0, 2], 2), ([0, 1], 2)]
