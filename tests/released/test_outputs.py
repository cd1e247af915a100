"""Stored recipes and manifests open whole, and real outputs keep their JSON fields.

Settings are compared and hashes are not, since the small checkpoint may change.
"""

import shutil

import pytest

import vlmconvert
from tests.released import DOCUMENTED, RECORD, released
from tests.released.outputs import (
    LOCAL_PATHS,
    OUTPUTS,
    QUICK_OUTPUTS,
    SLOW_OUTPUTS,
    Workspace,
    default_settings,
    fields_of,
    settings_of,
)

MANIFEST = released("vlmconvert.json")


@pytest.fixture(scope="module")
def workspace(store, tmp_path_factory):
    return Workspace(tmp_path_factory.mktemp("released"), store.checkpoint("llava"))


def assert_includes(now, then):
    assert {key: now.get(key, "absent") for key in then} == then


def assert_has_the_stored_settings(workspace, model):
    manifest = workspace.read(model / "vlmconvert.json")
    assert_includes(settings_of(manifest["recipe"]), settings_of(MANIFEST["recipe"]))
    assert set(manifest["source"]["local"]) == set(MANIFEST["source"]["local"])
    # The settings reached the files too, and were not merely copied into the new manifest.
    shapes = workspace.read(model / "static" / "shapes.json")
    assert_includes(shapes, {"image_size": "336x224", "max_prompt_len": 512, "min_response_len": 64})
    assert_includes(workspace.read(model / "runtime_properties.json"), {"runtime": "ovms", "device": "GPU"})
    assert 'element_type="i4"' in (model / "openvino_language_model.xml").read_text("utf-8")


def test_the_stored_recipe_builds_with_the_settings_that_the_release_gave_it(workspace):
    assert_has_the_stored_settings(workspace, workspace.model)


def test_the_stored_manifest_rebuilds_with_the_same_settings(workspace):
    workspace.json_of("build", RECORD / "vlmconvert.json", *LOCAL_PATHS, "-o", "rebuilt", "--checks", "static")

    assert_has_the_stored_settings(workspace, workspace.folder / "rebuilt")


def test_validate_takes_its_target_and_the_list_of_files_from_the_stored_manifest(workspace, copy_of):
    model = copy_of(workspace.variant("cpu"))
    shutil.copy(RECORD / "vlmconvert.json", model)

    report = vlmconvert.validate(model, select=["FILE011", "FILE012", "PROMPT"])

    assert (report.device, report.runtime) == ("gpu", "ovms")
    assert (report.budget.images, report.budget.image_size, report.budget.limit) == (2, "336x224", 512)
    assert "FILE011" in report.passed
    assert "FILE012" in {finding.rule for finding in report.findings}  # these are another build's files


@pytest.mark.parametrize("device", ["cpu", "npu"])
def test_unstated_settings_keep_their_defaults(workspace, device):
    assert_includes(default_settings(workspace, device), released("default_settings.json")[device])


def test_the_stored_matrix_keeps_its_variants_and_their_statuses(workspace):
    first = {build["name"]: build["status"] for build in workspace.matrix_table["builds"]}
    matrix, models = workspace.folder / "matrix-1.yaml", workspace.folder / "models"

    again = vlmconvert.build_all(matrix, models, checks="static")
    planned = vlmconvert.build_all(matrix, models, checks="static", rebuild=True, dry_run=True)

    assert first == {"matrix-1-cpu-default": "built", "matrix-1-cpu-auto": "failed", "matrix-1-npu-default": "built"}
    assert [outcome.status for outcome in again] == ["skipped", "failed", "skipped"]
    assert [outcome.status for outcome in planned] == ["planned", "failed", "planned"]
    assert type(planned[0]) is vlmconvert.Outcome
    assert type(planned[0].result) is vlmconvert.BuildResult


def test_each_rule_is_selected_by_its_name_and_by_its_code(workspace):
    def chosen(*selectors):
        report = vlmconvert.validate(workspace.variant("cpu"), select=selectors)
        return report.passed, report.skipped, [finding.rule for finding in report.findings]

    rules = DOCUMENTED["rules"]

    assert chosen(*rules.values()) == chosen(*rules)
    assert chosen(rules["FILE001"])[0] == ("FILE001",)


@pytest.mark.parametrize(
    "output", [*QUICK_OUTPUTS, *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW_OUTPUTS)]
)
def test_json_fields_keep_their_names(workspace, output):
    assert set(DOCUMENTED["json"][output]) <= fields_of(OUTPUTS[output](workspace))


@pytest.mark.slow
def test_a_real_report_is_made_of_the_public_classes(workspace):
    report = workspace.searched.report

    assert type(report) is vlmconvert.Report
    assert type(report.runs[0]) is vlmconvert.Run
    assert type(report.skipped[0]) is vlmconvert.Skipped
    assert type(report.budget) is vlmconvert.Budget
    assert type(report.memory) is vlmconvert.Memory
    assert type(report.quality) is vlmconvert.Quality
    assert type(report.quality.floors) is vlmconvert.Floors
    assert type(report.quality.probes[0]) is vlmconvert.ProbeResult
    assert type(report.quality.trials[0]) is vlmconvert.Trial
