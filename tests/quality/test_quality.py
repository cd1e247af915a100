"""The comparison with the source, its gate, recovery and the report, on small random checkpoints."""

import html.parser
import io
import json
import re
from dataclasses import replace

import numpy as np
import pytest

import vlmconvert
from tests.support import damage
from tests.support.commands import invoke, spawn
from tests.support.files import hashes
from tests.support.hub import serve
from tests.support.hub_state import COMMIT
from tests.support.store import WITH_CHECKPOINT, build_from, everywhere
from vlmconvert.convert.plan.planner import make_plan
from vlmconvert.convert.recipe.reading import load_recipe
from vlmconvert.core.images import shape_image
from vlmconvert.evaluation.agreement import Floors, ProbeResult, Quality, Swap, worst_probes
from vlmconvert.evaluation.agreement_job import divergence
from vlmconvert.validators.report.model import Report
from vlmconvert.validators.report.verdict import verdict

HOSTILE = "</p><script>alert(1)</script> What is it?"
ROWS = {"weights": "int4", "symmetric": True, "group_size": -1}


@pytest.fixture
def probes(tmp_path):
    (folder := tmp_path / "probes").mkdir()
    shape_image("red", "circle", (64, 64)).save(folder / "a.png")
    shape_image("blue", "square", (90, 60)).save(folder / "b.png")
    (folder / "probes.csv").write_text(f"image,prompt\na.png,{HOSTILE}\na.png|b.png,Compare\n,Say hello\n")
    return folder


def tags_of(page):
    found, parser = [], html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(page.read_text("utf-8"))
    return found


def manifest_of(folder):
    return json.loads((folder / "vlmconvert.json").read_text())


def test_divergence_is_the_textbook_kl_and_a_cut_tail_only_lowers_it():
    source, model = np.random.default_rng(0).normal(size=(2, 3, 50)) * 3
    p, q = (np.exp(logits) / np.exp(logits).sum(-1, keepdims=True) for logits in (source, model))
    ids = np.argsort(-p)
    scores, exact = np.log(np.take_along_axis(p, ids, -1)), (p * np.log(p / q)).sum(-1)

    assert divergence(ids, scores, model) == pytest.approx(exact)
    assert (divergence(ids[:, :10], scores[:, :10], model) <= exact).all()
    assert (divergence(ids, scores, model * np.nan) > 10).all()


def test_figures_weigh_by_tokens_and_a_culprit_must_explain_the_loss():
    probe = ProbeResult("a", "?", 30, 30, 0.0, 2.0, 1.0, "", "")
    quality = Quality("", (probe, replace(probe, tokens=10, agreed=2, kl=0.8)), True, Floors(0.8, 0.1))

    assert (quality.top1, quality.kl) == (0.8, 0.2)
    assert [miss.split()[-2] for miss in quality.floors.missed_by(quality)] == ["max_kl"]
    assert replace(quality, swaps=(Swap("x", 0.8, 0.19), Swap("y", 0.9, 0.05))).culprit.submodel == "y"
    assert replace(quality, swaps=(Swap("x", 0.8, 0.19),)).culprit is None
    assert not quality.ignores_image
    assert worst_probes(replace(quality, probes=(*quality.probes, replace(probe, answer="else")))) == [2, 1, 0]
    assert replace(quality, probes=(replace(probe, kl=1.95),)).ignores_image


@pytest.mark.parametrize(
    ("reference", "agrees", "is_proof"),
    [
        ("the source in transformers, with the adapter unmerged in PEFT", "agrees with its source on", True),
        ("the source's uncompressed export", "agrees with the source's uncompressed export on", False),
        ("the source directory", "agrees with the source directory on", False),
    ],
)
def test_the_verdict_names_what_stood_for_the_source(reference, agrees, is_proof):
    quality = Quality(reference, (ProbeResult("a", "?", 30, 30, 0.0, 2.0, 1.0, "", ""),), True)

    said = verdict(Report("model", "llava", "cpu", "genai", (), (), (), quality=quality))

    assert agrees in said
    assert ("not been loaded, compared with the original model's own code" not in said) == is_proof


@pytest.mark.slow
def test_a_missed_floor_fails_the_build_names_the_submodel_and_leaves_the_output_and_a_report(
    store, copy_of, recipe, probes
):
    output = copy_of(store.build("llava"))
    before = hashes(output)
    text = f"submodels: {{language: {json.dumps(ROWS)}}}\nquality: {{max_kl: 0.0001, probes: probes, answer_tokens: 6}}"

    result = invoke("build", recipe(store.checkpoint("llava"), text), "-o", output)

    assert (result.exit_code, hashes(output)) == (1, before)
    assert "QUAL002" in result.stderr
    assert "The language submodel loses most" in result.stderr
    page = output.with_name("model.vlmconvert-failed.html")
    assert f"Report: {page}" in result.stderr
    tags = tags_of(page)
    assert "&lt;script&gt;alert(1)" in page.read_text()
    assert not {tag for tag, _ in tags} & {"script", "link", "a"}
    assert [attributes["src"][:23] for tag, attributes in tags if tag == "img"] == ["data:image/jpeg;base64,"] * 3

    assert invoke("build", recipe(store.checkpoint("llava")), "-o", output, "--checks", "static").exit_code == 0
    assert not page.exists()


@pytest.mark.slow
@pytest.mark.parametrize("family", WITH_CHECKPOINT)
def test_an_uncompressed_model_answers_like_its_source(store, probes, family):
    source = store.checkpoint(family)

    report = vlmconvert.validate(
        store.build(family), against=source, probes=probes, select=["QUAL"], trust_remote_code=True
    )

    assert report.findings == ()
    left_out = [skipped.reason for skipped in report.skipped if "left out" in skipped.reason]
    assert not any("one image" in reason for reason in left_out)
    assert report.quality.top1 > 0.95
    assert report.quality.kl < 1e-3 < report.quality.kl_with_and_without_image[1]
    assert report.quality.image_similarity > 0.999


@pytest.mark.slow
def test_the_source_is_asked_once_and_the_manifest_has_the_figures_and_no_probe(store, probes, tmp_path):
    settings, stages = {"quality": {"min_top1": 0.5, "probes": probes, "answer_tokens": 5}}, []
    built = build_from(store.checkpoint("llava"), tmp_path / "out", settings, progress=stages.append)
    assert "Asking the source" in {step.stage for step in stages}

    result = invoke(
        "validate", built.directory, "--against", store.checkpoint("llava"), "--probes", probes, "--format", "json"
    )

    assert "Asking the source" not in result.stderr
    figures, recorded = json.loads(result.stdout)["quality"], manifest_of(built.directory)
    assert recorded["checks"]["quality"].items() <= figures.items()
    assert (figures["samples"], figures["tokens"], figures["floors"]["min_top1"]) == (3, 15, 0.5)
    assert "quality.probes" in recorded["source"]["local"]
    assert "alert" not in str(recorded)
    assert str(tmp_path) not in str(recorded) + built.page.read_text()
    with pytest.raises(vlmconvert.UsageError, match="own probes"):
        vlmconvert.validate(built.directory, against=store.checkpoint("llava"))


@pytest.mark.slow
def test_a_scrambled_encoder_is_an_error_without_a_floor_and_is_named(store, copy_of, probes, tmp_path):
    folder = copy_of(store.export("llava"))
    damage.scramble(folder, damage.VISION)

    report = vlmconvert.validate(folder, against=store.checkpoint("llava"), probes=probes, page=tmp_path / "r.html")

    assert [(f.rule, f.file) for f in report.errors] == [("QUAL001", f"{damage.VISION}.xml")]
    assert "QUAL001" in (tmp_path / "r.html").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "submodel", "method"),
    [
        ("llava", "language", {"awq": True, "scale_estimation": True}),
        ("llava", "vision_embeddings", {"scale_estimation": True}),
        ("llava", "language", {"ratio": 0.5, "sensitivity": "hessian_input_activation"}),
        ("qwen2_5_vl", "language", {"gptq": True}),
        ("qwen2_5_vl", "merger", {"awq": True}),
        ("phi3_v", "language", {"scale_estimation": True}),
    ],
    ids=str,
)
def test_a_calibrated_method_changes_its_own_submodel_alone(store, tmp_path, family, submodel, method):
    plain = everywhere(family, "int8") | {f"submodels.{submodel}": ROWS | {"ratio": method.get("ratio", 1)}}
    calibrated = plain | {f"submodels.{submodel}": ROWS | method, "calibration.samples": 5, "quality.answer_tokens": 4}

    first = build_from(store.export(family), tmp_path / "plain", plain, checks="static")
    second = build_from(store.export(family), tmp_path / "calibrated", calibrated, checks="run")

    ours, theirs = hashes(first.directory, "*.bin"), hashes(second.directory, "*.bin")
    (changed,) = (name for name in ours if ours[name] != theirs[name])
    assert changed.endswith(f"{submodel}_model.bin")
    assert method.items() <= manifest_of(second.directory)["recipe"]["submodels"][submodel].items()


@pytest.mark.slow
def test_calibration_brings_the_answers_nearer_to_the_sources(store, tmp_path):
    plain = everywhere("llava", "fp16") | {"submodels.language": ROWS, "quality.min_top1": 0.01}
    calibrated = plain | {"submodels.language": ROWS | {"scale_estimation": True}, "calibration.samples": 5}

    rounded = build_from(store.checkpoint("llava"), tmp_path / "plain", plain).report.quality
    fitted = build_from(store.checkpoint("llava"), tmp_path / "calibrated", calibrated).report.quality

    assert fitted.kl < 0.9 * rounded.kl


@pytest.mark.slow
def test_a_hub_data_set_calibrates_as_the_same_samples_in_a_folder_do(store, recipe, probes, tmp_path):
    import pyarrow.parquet

    (data := tmp_path / "set" / "data").mkdir(parents=True)
    rows = [{"image": {"bytes": (probes / name).read_bytes(), "path": None}} for name in ("a.png", "b.png")]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), buffer := io.BytesIO())
    (data / "train-0.parquet").write_bytes(buffer.getvalue())
    (probes / "probes.csv").unlink()
    path = recipe(store.export("llava"), "submodels: {language: {weights: int4, scale_estimation: true}}")

    with serve(tmp_path / "home", {"owner/set": data.parent}) as hub:
        for name, source in (("hub", "owner/set"), ("folder", probes)):
            options = ["--set", f"calibration.data={source}", "--checks", "static"]
            done = spawn("build", path, "-o", tmp_path / name, *options, env=hub.env)
            assert done.returncode == 0, done.stderr

    assert hashes(tmp_path / "hub", "*.bin") == hashes(tmp_path / "folder", "*.bin")
    assert manifest_of(tmp_path / "hub")["recipe"]["calibration"] == {"data": "owner/set", "revision": COMMIT}


@pytest.mark.slow
def test_auto_keeps_the_first_setting_that_meets_the_floor_and_its_manifest_builds_the_same(store, probes, tmp_path):
    search = {"weights": "auto", "awq": False, "scale_estimation": False, "gptq": False}
    settings = everywhere("llava", "fp16") | {
        "submodels.language": search,
        "quality": {"max_kl": 0.002, "probes": probes},
    }

    built = build_from(store.checkpoint("llava"), tmp_path / "out", settings)

    trials = built.report.quality.trials
    assert [(trial.meets_floor, trial.kept) for trial in trials] == [(False, False)] * 2 + [(True, True)]
    assert sorted(trials, key=lambda trial: trial.size) == list(trials)
    assert built.report.quality.kl == pytest.approx(trials[-1].kl, rel=0.01)
    assert [tag for tag, _ in tags_of(built.page)].count("circle") == 3
    ticks = re.findall(r">([\d.]+ [kMG]B)</text>", built.page.read_text())
    assert len(set(ticks)) == 5
    local = {"source.model": store.checkpoint("llava"), "quality.probes": probes}
    again = vlmconvert.build(built.directory, tmp_path / "again", overrides=local, checks="static")
    assert hashes(again.directory, "openvino_*") == hashes(built.directory, "openvino_*")


@pytest.mark.slow
@pytest.mark.parametrize(("stated", "rounds_it"), [({}, True), ({"all_layers": False}, False)])
def test_auto_gives_the_output_layer_4_bits_if_the_floor_allows_it(store, probes, tmp_path, stated, rounds_it):
    settings = {"submodels.language": {"weights": "auto", **stated}, "quality": {"max_kl": 5, "probes": probes}}

    built = build_from(store.checkpoint("llava"), tmp_path / "out", everywhere("llava", "fp16") | settings)

    assert [trial.kept for trial in built.report.quality.trials] == [False] * rounds_it + [True]
    assert ("int8" not in built.submodels[0].format) == rounds_it


def test_the_ladder_for_the_npu_has_only_what_it_takes(store, recipe):
    text = "target: {device: npu}\nsubmodels: {language: {weights: auto}}\nquality: {min_top1: 0.9}"

    ladder = make_plan(load_recipe(recipe(store.checkpoint("llava"), text))).submodels[0].ladder

    assert [rung.weights for rung in ladder] == ["int4"] * 4 + ["int8", "fp16"]
    assert all(rung.symmetric and rung.ratio == 1 and rung.group_size in (-1, 64, 128) for rung in ladder)


@pytest.mark.parametrize(
    ("text", "options", "says"),
    [
        ("submodels: {language: {weights: auto}}", [], "needs a quality floor"),
        ("submodels: {language: {weights: auto}}\nquality: {max_kl: 1}", ["--checks", "run"], "needs the comparison"),
        ("quality: {probes: absent.csv}", [], "absent.csv cannot be read"),
        (
            "submodels: {language: {weights: int4, awq: true}}\nquality: {probes: probes}\ncalibration: {data: probes}",
            [],
            "Every calibration sample is also a probe",
        ),
    ],
)
def test_what_cannot_be_measured_is_refused_at_planning(store, recipe, probes, tmp_path, text, options, says):
    result = invoke("build", recipe(store.checkpoint("llava"), text), "-o", tmp_path / "out", "--dry-run", *options)

    assert (result.exit_code, says in result.stderr) == (2, True), result.stderr


def test_a_comparison_is_refused_with_another_family_and_skipped_without_a_source(store):
    folder = store.export("llava")

    assert "is a qwen2_5_vl model" in invoke("validate", folder, "--against", store.checkpoint("qwen2_5_vl")).stderr
    assert "needs a source" in invoke("validate", folder, "--min-top1", "0.9").stderr
    assert not {"QUAL001", "QUAL002", "QUAL003"} & set(vlmconvert.validate(folder, select=["QUAL"]).passed)
