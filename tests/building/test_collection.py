"""Matrices, several recipes, and Dask."""

import contextlib
import json
import os
import subprocess
import sys
import time

import psutil
import pytest

import vlmconvert
from tests.support.commands import COMMAND, invoke
from tests.support.files import hashes, overwrite
from vlmconvert.convert.collection import executors
from vlmconvert.convert.recipe.reading import load_variants

MATRIX = """
source: {model: owner/base}
publish: {repo: "me/{source.model}-{format}-ov"}
matrix:
  source.model: [Qwen/Qwen2.5-VL-3B, ./tuned_v2/]
  format:
    int8:
    int4-cw: {submodels.language: {weights: int4, group_size: -1}, target.device: npu}
  exclude:
    - {source.model: ./tuned_v2, format: int8}
"""


def variants(tmp_path, text, *overrides):
    (tmp_path / "all.yaml").write_text(text)
    return {recipe.name: recipe for recipe in load_variants(tmp_path / "all.yaml", overrides)}


def test_a_matrix_gives_each_combination_its_name_and_settings(tmp_path):
    found = variants(tmp_path, MATRIX, "submodels.language.group_size=64")

    assert list(found) == ["all-qwen2.5-vl-3b-int8", "all-qwen2.5-vl-3b-int4-cw", "all-tuned-v2-int4-cw"]
    assert [recipe.target.device for recipe in found.values()] == ["cpu", "npu", "npu"]
    last = found["all-tuned-v2-int4-cw"]
    assert last.data["submodels"]["language"] == {"weights": "int4", "group_size": 64}
    assert (last.source.model.path, last.publish_repo) == (tmp_path / "tuned_v2", "me/tuned-v2-int4-cw-ov")
    assert list(variants(tmp_path, MATRIX, "source.model=a/b")) == ["all-b-int8", "all-b-int4-cw"]


def test_an_override_of_an_axis_wins_over_a_later_axis(tmp_path):
    text = MATRIX.replace("  format:", "  target.device: [cpu, gpu]\n  format:")

    assert {recipe.target.device for recipe in variants(tmp_path, text, "target.device=gpu").values()} == {"gpu"}


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        ("weights: int4", "weights: int5", "all.yaml:8:45: submodels.language.weights is 'int5'"),
        ("target.device", "target.devise", "Did you mean device?"),
        ("format: int8}", "format: int9}", "Did you mean int8?"),
        ("./tuned_v2/]", "./tuned_v2/, other/tuned-v2]", "a name of its own"),
        ("    int8:\n", "    int8: yes\n", "must hold settings"),
        ("{source.model}-{format}", "{fromat}", "must be a Hub id"),
        ("-{format}", "", "each over the other"),
        ("  exclude:", f"  prompt.max_prompt_len: {list(range(64, 200))}\n  exclude:", "the limit is 256"),
    ],
    ids=lambda text: text[:20],
)
def test_a_wrong_matrix_is_refused_before_any_build(tmp_path, old, new, says):
    (tmp_path / "all.yaml").write_text(MATRIX.replace(old, new))

    result = invoke("build", tmp_path / "all.yaml", "-o", tmp_path / "out")

    assert (result.exit_code, result.stderr.count(says)) == (2, 1), result.stderr


def test_builds_start_only_while_their_estimates_fit():
    class Sized:
        memory = 3

    executor = executors.Executor(None, jobs=3, memory=7)

    assert [executor.has_room(Sized, [Sized] * running) for running in range(4)] == [True, True, False, False]
    assert executors.Executor(None, 3, 1).has_room(Sized, [])
    assert not executors.Executor(None, 1, 7).has_room(Sized, [Sized])


def test_one_failure_stops_no_other_and_only_what_changed_is_built_again(store, copy_of, recipe, tmp_path):
    source, output = copy_of(store.export("llava")), tmp_path / "out"
    text = "submodels: {language: {weights: int4}}\nmatrix: {submodels.language.group_size: [46, 64, -1]}"

    def statuses(*options):
        result = invoke(
            "build", recipe(source, text), "-o", output, "--checks", "static", "-j", 2, "--format", "json", *options
        )
        assert (result.exit_code, "does not divide" in result.stderr) == (2, True)
        return [build["status"] for build in json.loads(result.stdout)["builds"]]

    assert statuses() == ["failed", "built", "built"]
    (output / "recipe-64" / "README.md").write_text("Mine.")
    assert statuses() == ["failed", "skipped", "skipped"]
    assert statuses("--dry-run", "--rebuild") == ["failed", "failed", "planned"]
    (output / "recipe-64" / "README.md").unlink()
    overwrite(output / "recipe-cw" / "openvino_language_model.bin", 5000, b"\x12\x34\x56")
    assert statuses("--dry-run") == ["failed", "skipped", "failed"]
    (output / "recipe-cw" / "openvino_language_model.bin").unlink()
    assert statuses("--dry-run") == ["failed", "skipped", "planned"]
    assert statuses("--dry-run", "--set", "prompt.images=2")[1] == statuses("--dry-run", "--force")[1] == "planned"
    os.utime(source / "openvino_language_model.bin")
    assert statuses("--dry-run")[1] == "planned"

    result = invoke("validate", output / "recipe-cw", tmp_path / "absent", output / "recipe-64", "--format", "json")
    assert (result.exit_code, [report["ok"] for report in json.loads(result.stdout)["reports"]]) == (
        2,
        [False, False, True],
    )


def test_a_single_recipe_is_always_built_in_any_format(store, recipe, tmp_path):
    command = ["build", recipe(store.export("llava")), "-o", tmp_path / "out", "--format", "json"]
    assert invoke(*command, "--checks", "static").exit_code == 0

    again = invoke(*command, "--checks", "static", "--dry-run")

    assert [build["status"] for build in json.loads(again.stdout)["builds"]] == ["planned"]


@contextlib.contextmanager
def dask_workers(folder, count):
    """Real processes on loopback. Without a nanny, one that is killed stays dead."""
    dask, file = [sys.executable, "-P", "-m", "dask"], folder / "scheduler.json"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", file]
    processes = [subprocess.Popen([*dask, "scheduler", "--port", "0", *local])]
    try:
        processes += [
            subprocess.Popen([*dask, "worker", "--nthreads", "1", "--no-nanny", *local]) for _ in range(count)
        ]
        with executors.require_dask().Client(scheduler_file=str(file), timeout=60) as client:
            client.wait_for_workers(count, timeout=60)
            address = client.scheduler.address
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.mark.slow
def test_two_families_by_three_formats_locally_and_on_dask_with_a_worker_killed(store, tmp_path, monkeypatch):
    models = [str(store.checkpoint(family)) for family in ("llava", "qwen2_5_vl")]
    matrix = {"source.model": models, "submodels.language.weights": ["fp16", "int8", "int4"]}
    (path := tmp_path / "all.json").write_text(json.dumps({"matrix": matrix}))
    monkeypatch.setenv("VLMCONVERT_CACHE", str(tmp_path / "cache"))
    steps = []

    local = vlmconvert.build_all(path, tmp_path / "local", jobs=2, progress=steps.append)

    assert [outcome.status for outcome in local] == ["built"] * 6, [outcome.error for outcome in local]
    assert len({step.build for step in steps if step.stage == "Tracing the submodels"}) == 2
    with dask_workers(tmp_path, 2) as (address, workers):
        command = [*COMMAND, "build", path, "-o", tmp_path / "dask", "--scheduler", address, "--format", "json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as client:
            while len(psutil.Process(workers[0].pid).children(recursive=True)) < 2:  # a build, and one of its jobs
                assert client.poll() is None
                time.sleep(0.05)
            workers[0].kill()
            builds = json.loads(client.communicate(timeout=900)[0])["builds"]
        again = vlmconvert.build_all(path, tmp_path / "dask", scheduler=address)

    assert [build["status"] for build in builds] == ["built"] * 6, builds
    assert hashes(tmp_path / "dask") == hashes(tmp_path / "local")
    assert [outcome.status for outcome in (*again, *vlmconvert.build_all(path, tmp_path / "local"))] == ["skipped"] * 12


def test_a_worker_with_other_libraries_or_code_builds_nothing(store, recipe, tmp_path):
    from vlmconvert.convert.collection.task import BuildTask, run_task_elsewhere
    from vlmconvert.convert.order import Order
    from vlmconvert.core.toolchains import library_versions

    (loaded,) = load_variants(recipe(store.export("llava")))
    task = BuildTask(Order(loaded, tmp_path / "out"), "")

    error, _ = run_task_elsewhere(task, tmp_path, library_versions() | {"nncf": "1.0"})

    assert "other versions of nncf" in error.message
    error, _ = run_task_elsewhere(BuildTask(task.order, "", code="other"), tmp_path, library_versions())
    assert "has other code" in error.message
    assert not (tmp_path / "out").exists()
