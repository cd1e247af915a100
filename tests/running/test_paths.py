"""Each path of a runtime gives transformers' tokens, and the default check notices when one does not."""

import json
import shutil

import pytest

import vlmconvert
from tests.support.commands import invoke
from tests.support.files import edit_json
from tests.support.paths import ALL_EQUAL, equal_tokens
from tests.support.store import ROOT, build_from, everywhere, toolchain_of
from vlmconvert.core.worker_failure import WorkerFailure
from vlmconvert.evaluation.paths import compare_answers
from vlmconvert.runtime.sessions import Answer

QWEN = "qwen2_5_vl"
NPU = {"target.device": "npu"}


def in_transformers(store, family, checkpoint=None):
    return store.conversations(checkpoint or store.checkpoint(family), toolchain_of(family))


@pytest.mark.parametrize("family", [QWEN, "llava", "gemma3", "qwen3_vl", "llava_next", "muse_glimmer"])
@pytest.mark.parametrize("path", ["paged", "sdpa", "ovms", "npu"])
def test_a_build_gives_the_tokens_of_transformers(store, family, path):
    assert equal_tokens(store.build(family), path, in_transformers(store, family)) == ALL_EQUAL


@pytest.mark.parametrize("family", ["gemma3", "mistral3", "qwen3_vl"])
def test_optimum_intel_does_too(store, family):
    assert equal_tokens(store.build(family), "optimum", in_transformers(store, family)) == ALL_EQUAL


def with_window(store, family):
    """Of 16 tokens, so that it slides in every answer."""

    def edit(folder):
        shutil.copytree(store.checkpoint(family), folder)
        decoder = {"text_config__model_type": "mistral"} if family == "llava" else {}
        edit_json(folder / "config.json", text_config__sliding_window=16, **decoder)

    return store.once(f"{family}-with-window", edit, by_vlmconvert=False)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["gemma3", "llava"])
def test_a_window_slides_alike_on_every_path(store, tmp_path, family):
    source = with_window(store, family)
    expected = in_transformers(store, family, source)

    built = build_from(source, tmp_path / "out", everywhere(family, "fp32"), checks="static")

    assert "sliding_window" in built.report.passes
    assert expected != in_transformers(store, family)
    for path in ("paged", "sdpa", "npu"):
        assert equal_tokens(built.directory, path, expected) == ALL_EQUAL


@pytest.mark.parametrize(
    ("family", "name", "target"),
    [
        (QWEN, "later_turns", {}),
        ("llava", "served_prompt", {"target.runtime": "ovms"}),
        ("gemma3", "prompt_positions", NPU),
        ("gemma3", "sliding_window", NPU),
        ("qwen3_vl", "image_features", NPU),
        ("qwen3_vl", "image_features", {}),
        ("qwen3_vl", "learned_positions", {}),
        ("phi3_v", "tile_order", {}),
        ("llava_next", "grid_order", {}),
        ("mistral3", "several_images", {}),
        ("qwen3_omni_moe", "position_order", {}),
    ],
)
def test_without_its_pass_a_fault_fails_the_default_check(store, tmp_path, family, name, target):
    settings = everywhere(family, "fp32") | everywhere(family, False, "static") | target | {f"passes.{name}": False}

    with pytest.raises(vlmconvert.CheckFailed) as failed:
        build_from(store.checkpoint(family), tmp_path / "out", settings)

    assert {error.rule for error in failed.value.report.errors} == {"PATH001"}
    assert f"Switch {name} on again" in failed.value.report.errors[0].fix


@pytest.mark.parametrize("family", ["gemma3", "qwen3_vl"])
def test_fix_alone_makes_an_export_of_optimum_cli_right_on_the_npu(store, tmp_path, family):
    export, fixed = store.export(family), tmp_path / "fixed"
    expected = in_transformers(store, family)
    before = equal_tokens(export, "npu", {name: expected[name] for name in ("an oblong image",)})
    (finding, *_) = vlmconvert.validate(export, device="npu", select=["PATH002"]).errors

    done = invoke("fix", export, "-o", fixed, "--device", "npu")

    assert (before["an oblong image"] < 20, finding.repair, done.exit_code) == (True, "run-passes", 0)
    assert equal_tokens(fixed, "npu", expected) == ALL_EQUAL
    for weights in export.glob("*_model.bin"):
        assert (fixed / weights.name).read_bytes().startswith(weights.read_bytes())
    assert "Nothing needed repair" in invoke("fix", fixed, "-o", tmp_path / "again").stdout


@pytest.mark.parametrize("family", ["phi3_v", "llava_next", "mistral3", QWEN])
def test_fix_makes_the_other_corrections_once(store, tmp_path, family):
    runtime = [] if family == "mistral3" else ["--runtime", "ovms"]
    found = vlmconvert.validate(store.export(family), select=["PATH002"]).findings

    invoke("fix", store.export(family), "-o", tmp_path / "once", *runtime)
    invoke("fix", tmp_path / "once", "-o", tmp_path / "twice")

    report = vlmconvert.validate(tmp_path / "twice", run=True, select=["PATH001", "PATH002"], trust_remote_code=True)
    assert (len(found), report.findings) == (1, ())
    assert report.passes


def test_the_manifest_and_the_verdict_say_which_path_was_compared(store):
    (path,) = json.loads((store.build("llava") / "vlmconvert.json").read_text())["checks"]["paths"]
    shown = invoke("validate", store.build("llava"), "--run", "--select", "PATH").stdout

    assert [path[key] for key in ("runtime", "path", "equal_tokens", "tokens", "equal_answers")] == [
        "genai",
        "paged",
        80,
        80,
        4,
    ]
    assert "80 of 80 tokens and 4 of 4 answers in GenAI without paged attention" in shown


@pytest.mark.slow
def test_the_quality_check_tells_the_loss_apart_from_the_logic(store, tmp_path):
    (probes := tmp_path / "probes.csv").write_text(f"image,prompt\n{ROOT / 'docs/house.png'},What is this?\n")
    settings = {"submodels.language": {"weights": "int4", "group_size": -1}, "quality": {"probes": probes}}

    report = build_from(store.checkpoint(QWEN), tmp_path / "out", settings).report

    (logic,), (loss,) = report.paths, report.quality.paths
    assert logic.equal_answers == 4
    assert (loss.runtime, loss.tokens, 0 < loss.equal_tokens < 80) == ("genai", 80, True)
    assert {"runtime", "path", "equal_tokens", "tokens", "equal_answers"} <= report.to_dict()["quality"]["paths"][
        0
    ].keys()


def test_the_report_says_what_a_caller_loses_who_does_not_scale(store):
    (note,) = vlmconvert.validate(store.build(QWEN), run=True, select=["PATH004"]).findings

    assert (note.severity, "not scaled first" in note.message) == ("note", True)


@pytest.mark.parametrize("family", ["llava_next", "qwen3_omni_moe"])
def test_a_runtime_that_no_directory_can_correct_is_refused(store, tmp_path, family):
    with pytest.raises(vlmconvert.RecipeError, match="answers about images would be wrong"):
        build_from(store.checkpoint(family), tmp_path / "out", {"target.runtime": "optimum"}, dry_run=True)


@pytest.mark.slow
def test_optimum_intel_really_fails_where_it_is_refused(store):
    export = store.export("llava_next")

    (error,) = vlmconvert.validate(export, runtime="optimum", select=["PATH003"]).findings

    assert "swaps the rows and columns" in error.message
    with pytest.raises(WorkerFailure, match="Number of elements of source"):
        equal_tokens(export, "optimum", in_transformers(store, "llava_next"))
    assert (
        "fitted to"
        in invoke("run", store.build("phi3_v"), "--runtime", "optimum", "--trust-remote-code", "--prompt", "?").stderr
    )


@pytest.mark.parametrize(
    ("tokens", "length", "result"),
    [
        ([1, 2, 3], 9, (3, 3, True)),
        ([1, 7, 3], 9, (1, 1, True)),
        ([1, 8, 3], 9, (1, 3, False)),
        ([1, 2, 3], 10, (3, 3, False)),
        ([1, 2], 9, (2, 3, False)),
    ],
    ids=["equal", "a tie", "another token", "another prompt", "shorter"],
)
def test_only_a_tie_excuses_a_difference(tokens, length, result):
    expected = Answer("", [1, 2, 3], 0, 9, True, rivals=({1: 0}, {2: 0, 7: 0.01, 8: 0.2}, {3: 0}))

    (prompt,) = compare_answers({"a": Answer("", tokens, 0, length, True)}, {"a": expected}, tie=0.05)

    assert (prompt.equal_tokens, prompt.tokens, prompt.is_equal) == result
