"""A directory in the generic form says what it is, and holds to it."""

import json
import shutil

import openvino
import pytest

import vlmconvert
from tests.generic.stored import TOOLCHAIN, built, checkpoint, expected, in_format
from tests.support.commands import invoke
from tests.support.files import edit_json
from tests.support.paths import ALL_EQUAL, equal_tokens
from tests.support.runtime import observe
from tests.support.store import build_from

NAME = "idefics3"


@pytest.fixture
def folder(store):
    return built(store, NAME)


@pytest.mark.parametrize("path", ["paged", *(pytest.param(path, marks=pytest.mark.slow) for path in ("ovms", "npu"))])
def test_it_answers_as_transformers_does_with_all_its_tiles(store, folder, path):
    assert equal_tokens(folder, path, expected(store, NAME)) == ALL_EQUAL


def test_genai_is_the_default_runtime_and_optimum_can_be_asked_for(store, tmp_path):
    def plan(settings):
        return build_from(store.checkpoint(NAME), tmp_path / "out", settings, dry_run=True).plan

    assert "genai on CPU" in plan({})
    assert "optimum on CPU" in plan({"target.runtime": "optimum"})
    assert "optimum on CPU" in plan({"submodels.vision_embeddings.static": True})


def test_it_is_known_by_its_true_type(folder):
    report = vlmconvert.validate(folder)

    assert (report.model_type, report.runtime, report.findings) == (NAME, "genai", ())
    assert "in the generic form, with tiles by the longest edge" in invoke("inspect", folder).stdout


@pytest.mark.parametrize(
    ("target", "says"),
    [({"runtime": "optimum"}, "optimum-intel cannot run it"), ({"runtime_version": "2026.3"}, "needs OpenVINO GenAI")],
)
def test_a_runtime_without_its_carrier_is_refused(folder, target, says):
    (finding,) = vlmconvert.validate(folder, select=["RT001"], **target).errors

    assert says in finding.message


def test_the_image_is_scaled_in_f32_where_the_encoder_takes_16_bits(folder):
    core = openvino.Core()
    if not {"BF16", "WINOGRAD"} & set(core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")):
        pytest.skip("it needs a processor with AVX-512 or bf16")
    hint = {"INFERENCE_PRECISION_HINT": "bf16"}
    stem = folder / "openvino_vision_embeddings_model"
    # The plugin does not show the layers inside a loop.
    graphs = (core.read_model(f"{stem}{form}.xml", f"{stem}.bin") for form in ("", ".plain"))
    compiled = [core.compile_model(graph, "CPU", hint) for graph in graphs]

    nodes = [node.get_rt_info() for each in compiled for node in each.get_runtime_model().get_ops()]

    def precisions(name):
        return {
            node["runtimePrecision"].astype(str) for node in nodes if name in node["originalLayersNames"].astype(str)
        }

    assert precisions("pixels/MatMul") == precisions("pixels/Clamp") - {"i32"} == {"f32"}
    assert "bf16" in precisions("self_attn")


def test_it_is_no_source(folder, tmp_path):
    with pytest.raises(vlmconvert.UsageError, match="cannot be converted again"):
        build_from(folder, tmp_path / "out", dry_run=True)


@pytest.mark.parametrize(
    ("file", "changes", "rule", "says"),
    [
        ("preprocessor_config.json", {"image_mean": [0.5] * 3}, "SHAPE010", "image_mean is"),
        ("config.json", {"model_type": NAME}, "SHAPE010", "only as muse_glimmer"),
        ("config.json", {"image_limits": {"size": {"longest_edge": 256}}}, "SHAPE010", "the vision graph holds 384"),
        ("config.json", {"carried__kind": "by guesswork"}, "FILE005", "carried"),
        ("config.json", {"carried__frame": 3}, "FILE005", "carried"),
    ],
)
def test_an_edit_of_its_settings_is_named(folder, copy_of, file, changes, rule, says):
    edited = copy_of(folder)
    edit_json(edited / file, **changes)

    (finding,) = vlmconvert.validate(edited, ignore=["FILE012"]).errors

    assert (finding.rule, says in finding.message) == (rule, True)


@pytest.mark.slow
def test_such_an_edit_really_changes_the_answer(folder, copy_of):
    edited = copy_of(folder)
    edit_json(edited / "preprocessor_config.json", image_mean=[0.5] * 3)

    assert observe(edited, "llava")["tokens"] != observe(folder, "llava")["tokens"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tiles", "changes"),
    [(1, {"do_image_splitting": False}), (4, {"size": {"longest_edge": 256}})],
)
def test_a_limit_on_tiles_gives_the_answers_of_a_source_with_that_setting(store, tmp_path, tiles, changes):
    source = checkpoint(store, NAME)
    limited = shutil.copytree(source, tmp_path / f"limited-{tiles}")
    settings = json.loads((limited / "processor_config.json").read_text())
    settings["image_processor"] |= changes
    (limited / "processor_config.json").write_text(json.dumps(settings))

    result = build_from(source, tmp_path / "out", in_format("fp32") | {"prompt.tiles": tiles}, checks="static")

    answers = store.conversations(limited, TOOLCHAIN)
    assert answers != expected(store, NAME)
    assert equal_tokens(result.directory, "paged", answers) == ALL_EQUAL
