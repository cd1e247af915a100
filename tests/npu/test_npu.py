"""NPU generations, and Intel's real compiler. The tests that compile are skipped without Wine or another compiler."""

import json
import re
import shutil
import subprocess
import time

import numpy as np
import openvino
import psutil
import pytest

import vlmconvert
from tests.support import damage
from tests.support.commands import COMMAND, invoke
from tests.support.files import overwrite
from tests.support.store import build_from, everywhere, python, toolchain_of
from vlmconvert.convert.publish.card_body import card_body
from vlmconvert.convert.publish.gate import Verified
from vlmconvert.convert.publish.origin import find_origin
from vlmconvert.convert.recipe.reading import load_recipe
from vlmconvert.core.images import shape_image
from vlmconvert.core.toolchains import installed_toolchain
from vlmconvert.ir.graph import parse_graph
from vlmconvert.ir.weights import weights_of
from vlmconvert.kinds import Correction, Npu
from vlmconvert.modeldir.directory import open_directory
from vlmconvert.modeldir.model import model_for
from vlmconvert.runtime.compiler import settings
from vlmconvert.runtime.compiler.choosing import offline_compiler
from vlmconvert.runtime.compiler.graphs import fingerprint, npu_graphs
from vlmconvert.runtime.compiler.process import compile_graph
from vlmconvert.runtime.compiler.refusals import describe_refusal
from vlmconvert.runtime.load_options import EXACT, NPU_ON_CPU
from vlmconvert.validators.engine import examine
from vlmconvert.validators.options import Options

QWEN = "qwen2_5_vl"
needs_compiler = pytest.mark.skipif(offline_compiler() is None, reason="the NPU compiler needs Wine")
needs_wine = pytest.mark.skipif("Wine" not in str(offline_compiler()), reason="it concerns the compiler under Wine")


def refusal_of(folder, file, npu):
    """What the compiler says, with no rule in between."""
    model = model_for(open_directory(folder), npu=npu)
    (graph,) = (graph for graph in npu_graphs(model) if graph.file == file)
    properties = settings.without_device(graph.properties, Npu(npu))
    return compile_graph(offline_compiler(), folder / file, folder / graph.submodel.bin, properties, 900).refusal


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("Lunar Lake", ["lunar-lake"]),
        ("[3720, NPU5010]", ["meteor-lake", "panther-lake"]),
        ("LNL, panther_lake", ["lunar-lake", "panther-lake"]),
        ("Intel® Core™ Ultra 7 258V", ["lunar-lake"]),
        ("Intel(R) Core(TM) Ultra 7 155H", ["meteor-lake"]),
        ("Core Ultra 9 285K", ["meteor-lake"]),
        ("arrow-lake", ["meteor-lake"]),
        ("Core Ultra 200V", ["lunar-lake"]),
        ("258V", ["lunar-lake"]),
        ("Core Ultra X7 358H", ["panther-lake"]),
        ("Core Ultra Series 3", ["panther-lake"]),
    ],
)
def test_a_generation_as_people_name_it(recipe, typed, meant):
    loaded = load_recipe(recipe("owner/name", f"target:\n  npu: {typed}"))

    assert (loaded.target.npu, loaded.target.device) == (meant, "npu")


@pytest.mark.parametrize(
    ("options", "says"),
    [
        (["--npu", "Core Ultra Series 2"], "has two NPUs"),
        (["--npu", "raptor-lake"], "not an NPU generation"),
        (["--npu", "Core 7 150U"], "is not the name of a Core Ultra"),
        (["--npu", "Intel(R) Core(TM) 7 250H"], "is not the name of a Core Ultra"),
        (["--npu", "Core 5 320"], "is not the name of a Core Ultra"),
        (["--npu", "Core Series 3"], "is not the name of a Core Ultra"),
        (["--npu", "150U"], "is not the name of a Core Ultra"),
        (["--npu", "4000", "--device", "gpu"], "the device is gpu"),
    ],
)
def test_a_wrong_generation_is_refused(store, options, says):
    if "--device" in options and offline_compiler() is None:
        says = "no NPU compiler"

    result = invoke("validate", store.export("llava"), *options)

    assert (result.exit_code, says in result.stderr) == (2, True)


@pytest.mark.slow
@needs_wine
def test_without_a_compiler_a_stated_generation_is_refused_and_others_still_build(store, recipe, tmp_path, monkeypatch):
    source = store.export("llava")
    monkeypatch.setenv("PATH", str(tmp_path))

    stated = invoke("build", recipe(source, "target: {npu: lunar-lake}"), "-o", tmp_path / "out", "--dry-run")
    built = vlmconvert.build(recipe(source, "target: {device: npu}"), tmp_path / "out", checks="static")
    doctor = json.loads(invoke("doctor", "--format", "json").stdout)

    assert (stated.exit_code, "apt-get install wine" in stated.stderr) == (2, True)
    (skipped,) = (entry for entry in built.report.skipped if entry.rule == "NPU003")
    assert "--npu" in skipped.advice
    assert (doctor["proves"]["NPU compiler"], doctor["has"]["NPU"]) == ("nothing", "none found")


@needs_compiler
def test_doctor_names_what_can_be_compiled_for():
    assert "compiles for Meteor Lake, Lunar Lake and Panther Lake" in invoke("doctor").stdout


@pytest.mark.slow
@needs_compiler
def test_a_build_compiles_once_for_a_structure_and_says_that_nothing_was_executed(store, tmp_path):
    overrides = everywhere("llava", False, "static") | everywhere("llava", "fp16") | {"target.npu": "lunar-lake"}
    built = build_from(store.export("llava"), tmp_path / 'a: "Größe"?', overrides, checks="static")

    again = invoke("validate", built.directory, "--npu", "4000", "--format", "json")
    unasked = vlmconvert.validate(built.directory)

    (first,) = built.report.compiles
    assert (first.graph, first.npu, first.ok) == ("openvino_language_model.xml", "lunar-lake", True)
    assert "NPU003" in built.report.passed
    assert "not executed" in built.page.read_text("utf-8")
    (recorded,) = json.loads((built.directory / "vlmconvert.json").read_text())["checks"]["compiles"]
    assert recorded["message"].endswith("not executed")
    assert json.loads(again.stdout)["compiles"] == [recorded | {"cached": True}]
    assert (unasked.compiles, "NPU003" in unasked.passed) == ((), False)


@pytest.mark.slow
@needs_compiler
@pytest.mark.parametrize("family", ["qwen3_vl", "qwen2_5_vl"])
def test_a_language_model_with_its_passes_compiles_wherever_it_does_without(store, tmp_path, family):
    # The plugin fails to cut a model of two layers into pieces.
    code = (
        "import pathlib, sys; from tests.checkpoints import common; common.DECODER['num_hidden_layers'] = 12; "
        f"from tests.checkpoints.{family} import create; create(pathlib.Path(sys.argv[1]))"
    )
    python(toolchain_of(family), "-c", code, tmp_path / "source")

    def compiled_for(name, passes, generations):
        settings = everywhere(family, "fp16") | passes
        folder = build_from(tmp_path / "source", tmp_path / name, settings, checks="static").directory
        report = vlmconvert.validate(folder, device="npu", npu=generations, select=["NPU003"])
        return {entry.npu for entry in report.compiles if entry.ok}

    generations = {"meteor-lake", "lunar-lake", "panther-lake"}
    with_passes = compiled_for("with", {}, sorted(generations))

    assert with_passes
    if refused := generations - with_passes:
        assert not compiled_for("without", {"passes": {each.value: False for each in Correction}}, sorted(refused))


@pytest.mark.slow
@needs_compiler
def test_gemma_3_compiles_with_its_passes(store):
    generations = ["lunar-lake", "panther-lake"]  # Meteor Lake's compiler refuses a model as narrow as this

    report = vlmconvert.validate(store.build("gemma3"), device="npu", npu=generations, select=["NPU003"])

    assert [entry.npu for entry in report.compiles if entry.ok] == generations


def llava_with_blob(store):
    overrides = everywhere("llava", False, "static") | everywhere("llava", "fp16")
    overrides["target"] = {"npu": "lunar-lake", "precompile": True}
    overrides["prompt.max_prompt_len"] = 128
    return store.once("blob-llava", lambda to: build_from(store.export("llava"), to, overrides, checks="static"))


@pytest.mark.slow
@needs_compiler
def test_a_blob_is_read_up_to_the_missing_driver_and_the_printed_program_falls_back(store, tmp_path, monkeypatch):
    folder = llava_with_blob(store)
    monkeypatch.chdir(tmp_path)
    shape_image("red", "circle", (56, 56)).save("photo.jpg")
    code = invoke("usage", folder).stdout
    as_lunar_lake = code.replace('openvino.Core().get_property(device, "DEVICE_ARCHITECTURE")', "4000")
    on_cpu = as_lunar_lake.replace("\ntry:", f'\nproperties["DEVICE_PROPERTIES"]["NPU"] |= {NPU_ON_CPU}\ntry:')

    printed = python(installed_toolchain(), "-c", on_cpu.replace("sys.stderr", "sys.stdout"))

    assert "No backend registered during model import" in printed
    answer = invoke("run", folder, "--image", "photo.jpg", "--prompt", "What is in the image?").stdout
    assert len(answer.strip()) >= 10
    assert answer.strip()[:10] in printed.rpartition("model import")[2]


@needs_compiler
def test_the_card_says_compiled_and_never_executed(store):
    directory = open_directory(llava_with_blob(store))
    model = model_for(directory)
    verified = Verified(model, examine(model, set(), Options()), directory.manifest)

    card = card_body(verified, find_origin(directory, None, None, []), "me/new", "main")

    assert re.search(r"NPU lunar.*lake: 1 of 1 graph compiled with OpenVINO .*, not executed", card)
    assert "No blob has been loaded on an NPU" in card
    assert "BLOB_PATH" in card


@pytest.mark.slow
@needs_compiler
def test_a_blob_of_another_graph_or_other_lengths_is_an_error(store, copy_of):
    folder = copy_of(llava_with_blob(store))
    as_built = vlmconvert.validate(folder, select=["NPU004"])
    longer = vlmconvert.validate(folder, select=["NPU004"], max_prompt_len=256)
    shutil.copy(store.build("llava", "int4") / f"{damage.LANGUAGE}.xml", folder)
    swapped = vlmconvert.validate(folder, select=["NPU004"])

    assert as_built.passed == ("NPU004",)
    assert "max_prompt_len" in longer.errors[0].message
    assert "graph_sha256" in swapped.errors[0].message


def test_a_blob_needs_a_generation(store, recipe):
    with pytest.raises(vlmconvert.RecipeError, match="one NPU generation"):
        vlmconvert.build(recipe(store.export("llava"), "target: {device: npu, precompile: true}"), dry_run=True)


def test_a_fine_tune_shares_its_bases_fingerprint_unless_its_values_can_matter(store, copy_of):
    def fingerprint_of(folder):
        xml = folder / f"{damage.LANGUAGE}.xml"
        return fingerprint(parse_graph(xml.read_text()), xml.with_suffix(".bin"))

    folder = copy_of(store.build("llava", "int4"))
    base = fingerprint_of(folder)
    weight = weights_of(open_directory(folder).graph(f"{damage.LANGUAGE}.xml"))[0]

    overwrite(folder / f"{damage.LANGUAGE}.bin", weight.values.offset, b"\x12" * 100)
    tuned = fingerprint_of(folder)
    overwrite(folder / f"{damage.LANGUAGE}.bin", weight.scale.offset, bytes(2))

    assert tuned == base
    assert len({base, fingerprint_of(folder), fingerprint_of(store.build("llava"))}) == 3


@pytest.mark.slow
@needs_compiler
def test_nf4_is_refused_for_meteor_lake_as_the_plan_and_a_rule_predict(store, recipe, tmp_path):
    nf4 = {"submodels.language": {"weights": "nf4", "group_size": -1}}
    folder = build_from(store.export(QWEN), tmp_path / "out", nf4, checks="static").directory

    said = refusal_of(folder, f"{damage.LANGUAGE}.xml", "meteor-lake")
    predicted = vlmconvert.validate(folder, npu="meteor-lake")
    compiled = vlmconvert.validate(folder, npu="meteor-lake", ignore=["NPU001"])

    assert "nf4" in describe_refusal(said).message
    assert ([finding.rule for finding in predicted.errors], predicted.compiles) == (["NPU001"], ())
    (finding,) = compiled.errors
    assert (finding.rule, "int4" in finding.fix, compiled.compiles[0].ok) == ("NPU003", True, False)
    with pytest.raises(vlmconvert.RecipeError, match="Meteor Lake"):
        vlmconvert.build(recipe(store.export(QWEN)), overrides=nf4 | {"target.npu": "3720"}, dry_run=True)


@needs_compiler
def test_a_dynamic_graph_is_refused_as_a_rule_predicts(store, copy_of):
    folder = copy_of(store.static(QWEN))
    file = "static/vision_embeddings.xml"
    (folder / file).write_bytes((folder / f"{damage.VISION}.xml").read_bytes())

    said = refusal_of(folder, file, "lunar-lake")
    report = vlmconvert.validate(folder, npu="lunar-lake", ignore=["FILE012"])

    assert "dynamic shapes" in describe_refusal(said).message
    assert ([finding.rule for finding in report.errors], report.compiles) == (["STATIC003"], ())


@pytest.mark.slow
@needs_compiler
@pytest.mark.parametrize(("family", "severity"), [(QWEN, {"error", "warning"}), ("idefics3", {"error"})])
def test_a_compile_past_its_time_is_no_pass_and_only_a_needed_graph_is_an_error(store, family, severity):
    report = vlmconvert.validate(store.static(family), npu="panther-lake", select=["NPU003"], timeout=0.01)

    assert {finding.severity for finding in report.findings} == severity
    assert all("not known whether it compiles" in finding.message for finding in report.findings)
    assert all(
        (finding.severity == "warning") == ("GenAI does not use" in finding.message) for finding in report.findings
    )


@needs_compiler
@pytest.mark.slow
def test_the_compiler_ends_with_a_killed_parent(store):
    command = [*COMMAND, "validate", store.static(QWEN), "--npu", "meteor-lake", "--select", "NPU003"]
    with subprocess.Popen(command) as parent:
        compilers = []
        while not compilers and parent.poll() is None:
            time.sleep(0.1)
            compilers = [child for child in psutil.Process(parent.pid).children() if "compile.py" in child.cmdline()]
        parent.kill()

    _, alive = psutil.wait_procs(compilers, timeout=30)

    assert (len(compilers), alive) == (1, [])


@needs_compiler
@pytest.mark.slow
def test_qwens_patches_at_their_real_width_compile_for_panther_lake(store, tmp_path):
    source = store.once(
        "checkpoint-wide",
        lambda to: python(installed_toolchain(), "-m", "tests.checkpoints", "wide", to),
        by_vlmconvert=False,
    )
    built = build_from(source, tmp_path / "out", {"target.device": "npu"}, checks="static")

    assert refusal_of(built.directory, "static/vision_embeddings.xml", "panther-lake") is None


@pytest.mark.slow
@pytest.mark.parametrize("weights", ["fp16", "int8"])
def test_multiplied_patches_equal_the_convolution(store, tmp_path, weights):
    vision = {"submodels.vision_embeddings": {"weights": weights, "symmetric": False, "static": True}}
    folder = build_from(store.export(QWEN), tmp_path / "out", vision, checks="static").directory
    core = openvino.Core()
    original = core.read_model(folder / f"{damage.VISION}.xml")
    static = core.read_model(folder / "static/vision_embeddings.xml", folder / f"{damage.VISION}.bin")
    patches = np.random.default_rng(0).normal(size=static.input().shape).astype(np.float32)

    expected, actual = (core.compile_model(model, "CPU", EXACT)(patches)[0] for model in (original, static))

    assert "Convolution" in {node.get_type_name() for node in original.get_ops()}
    assert "Convolution" not in {node.get_type_name() for node in static.get_ops()}
    assert np.abs(actual - expected).max() < 2e-3 * np.abs(expected).max()


def test_no_graph_may_go_to_the_cpu_unannounced(store):
    graphs = npu_graphs(model_for(open_directory(store.static("idefics3")), device="npu"))

    cut_up = [graph.properties for graph in graphs if "NPU_USE_NPUW" in graph.properties]

    assert len(cut_up) == 3
    assert {properties["NPUW_DEVICES"] for properties in cut_up} == {"NPU"}


@pytest.mark.slow
def test_without_an_npu_plugin_a_build_succeeds_and_says_what_it_left_out(store, tmp_path, monkeypatch):
    monkeypatch.setattr("vlmconvert.runtime.load_options.has_npu_plugin", lambda: False)

    report = build_from(store.export("llava"), tmp_path / "out", {"target.device": "npu"}).report

    assert {run.device for run in report.runs} == {"CPU, as no NPU was found"}
    assert "no run went through that plugin" in next(f.message for f in report.findings if f.rule == "RUN005")
    assert "npu" not in [path.path for path in report.paths]


def test_the_printed_program_fills_its_compile_cache(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shape_image("red", "circle", (56, 56)).save("photo.jpg")
    code = invoke("usage", store.export("llava"), "--device", "npu", "--max-prompt-len", 128).stdout
    on_cpu = f'properties["DEVICE_PROPERTIES"]["NPU"] |= {NPU_ON_CPU}\npipeline = '

    python(installed_toolchain(), "-c", code.replace("pipeline = ", on_cpu))

    assert list((tmp_path / "npu-cache").glob("*.blob"))
