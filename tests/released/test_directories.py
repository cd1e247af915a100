"""Directories that earlier releases built open, validate, answer and build again."""

import json
import shutil
import tarfile

import pytest

import vlmconvert
from tests.released import RECORD
from tests.released.outputs import Workspace, settings_of
from tests.support.commands import invoke
from tests.support.damage import VISION
from tests.support.files import hashes, overwrite
from tests.support.runtime import observe

RELEASES = {"4f92f19": ("ovms", "gpu"), "fffd044": ("genai", "npu")}


@pytest.fixture
def stored(tmp_path):
    def unpack(name):
        with tarfile.open(RECORD / f"{name}.tar.xz") as archive:
            archive.extractall(tmp_path, filter="data")
        return tmp_path / name

    return unpack


def manifest_of(folder):
    return json.loads((folder / "vlmconvert.json").read_text("utf-8"))


@pytest.mark.parametrize("release", RELEASES)
def test_it_validates_for_its_own_target(stored, release):
    report = vlmconvert.validate(stored(release))

    assert (report.errors, (report.runtime, report.device)) == ((), RELEASES[release])
    assert {"FILE011", "FILE012"} <= set(report.passed)


@pytest.mark.parametrize("release", RELEASES)
def test_it_answers(stored, release):
    done = invoke(
        "run", stored(release), "--device", "cpu", "--prompt", "Hi", "--max-new-tokens", 3, "--format", "json"
    )

    assert json.loads(done.stdout)["answer_tokens"] == 3


@pytest.mark.parametrize("release", [pytest.param("4f92f19", marks=pytest.mark.slow), "fffd044"])
def test_its_manifest_builds_it_again_in_its_place(store, stored, tmp_path, release):
    Workspace(tmp_path, store.checkpoint("llava"))
    folder = stored(release)
    then = manifest_of(folder)
    paths = {key: tmp_path / ("probes" if key == "quality.probes" else "checkpoint") for key in then["source"]["local"]}
    manifest = shutil.copy(folder / "vlmconvert.json", tmp_path)

    vlmconvert.build(manifest, folder, overrides=paths, checks="static")

    assert settings_of(then["recipe"]).items() <= settings_of(manifest_of(folder)["recipe"]).items()
    assert set(then["files"]) <= set(manifest_of(folder)["files"])


@pytest.mark.slow
def test_the_recipe_of_fffd044_gets_the_settings_that_it_got_then(store, stored, tmp_path):
    Workspace(tmp_path, store.checkpoint("llava"))

    built = vlmconvert.build(shutil.copy(RECORD / "recipe-2.yaml", tmp_path), tmp_path / "now", checks="static")

    then, now = (settings_of(manifest_of(folder)["recipe"]) for folder in (stored("fffd044"), built.directory))
    assert then.items() <= now.items()


@pytest.mark.slow
def test_a_stored_smolvlm_is_told_its_fault_and_is_repaired_with_its_weights_kept(stored, tmp_path):
    folder = stored("fffd044-one-tile")

    report = vlmconvert.validate(folder)
    fixed = invoke("fix", folder, "-o", tmp_path / "fixed")

    assert (report.model_type, [finding.rule for finding in report.errors]) == ("idefics3", ["SHAPE009"])
    assert fixed.exit_code == 0
    assert hashes(tmp_path / "fixed", "*language*") == hashes(folder, "*language*")
    assert {"SHAPE009", "FILE012"} <= set(vlmconvert.validate(tmp_path / "fixed").passed)
    assert f"{VISION}.xml" in manifest_of(tmp_path / "fixed")["changed"]
    right, wrong = (observe(each, "llava", size=(112, 112))["tokens"] for each in (tmp_path / "fixed", folder))
    assert right != wrong
    assert "PATH001" in vlmconvert.validate(tmp_path / "fixed", run=True).passed


def test_the_repair_does_not_sign_damaged_weights_anew(stored, tmp_path):
    folder = stored("fffd044-one-tile")
    overwrite(folder / f"{VISION}.bin", 5000, b"x")

    result = invoke("fix", folder, "-o", tmp_path / "fixed")

    assert result.exit_code == 1
    assert "FILE012" in result.stdout
