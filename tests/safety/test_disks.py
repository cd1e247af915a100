"""A cache that is read-only, full or cleared, and a disk with the leftovers of a killed build."""

import errno
import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support.commands import COMMAND, invoke
from vlmconvert import VlmconvertError
from vlmconvert.convert.output.staging import leftover_bytes, staging
from vlmconvert.core.cache import Part, cache_root, new_log, work_folder, writable_folder
from vlmconvert.core.cache_entries import whole_entry
from vlmconvert.core.disk_errors import file_error


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("VLMCONVERT_CACHE", str(tmp_path / "cache"))
    return cache_root()


@pytest.fixture
def blocked_cache(cache):
    """Not even root can make a folder inside a file."""
    cache.parent.touch()


@pytest.fixture
def on_small_disk(tmp_path):
    """Run a shell script with a disk of 8 MB at $DISK. `"$@"` is the vlmconvert command."""
    if sys.platform != "linux" or subprocess.run(["sh", "-c", "unshare --map-root-user --mount true"]).returncode:
        pytest.skip("this system grants no private mounts")
    (tmp_path / "disk").mkdir()

    def run(script):
        script = f'mount -t tmpfs -o size=8m small "$DISK" || exit\n{script}'
        command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "-", *COMMAND]
        environment = os.environ | {"DISK": str(tmp_path / "disk")}
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    return run


def test_evaluate_and_the_list_work_without_a_cache(store, tmp_path, request):
    folder = store.export("llava")
    request.getfixturevalue("blocked_cache")
    (tmp_path / "p.csv").write_text("prompt\nHello")

    result = invoke("evaluate", folder, "--probes", tmp_path / "p.csv", "--max-new-tokens", 2, "--format", "json")

    assert (result.exit_code, json.loads(result.stdout)["results"][0]["samples"]) == (0, 1)
    assert invoke("cache", "list").stdout.startswith("0 B in")


@pytest.mark.slow
def test_a_build_works_without_a_cache(store, recipe, tmp_path, request):
    path = recipe(store.checkpoint("llava"))
    request.getfixturevalue("blocked_cache")

    assert invoke("build", path, "-o", tmp_path / "out").exit_code == 0


@pytest.mark.parametrize("text", ["quality: {min_top1: 0.5}", "submodels: {language: {weights: int4, awq: true}}"])
def test_a_build_that_needs_the_cache_is_refused_in_the_plan(store, recipe, request, text):
    path = recipe(store.checkpoint("llava"), text)
    request.getfixturevalue("blocked_cache")

    result = invoke("build", path, "--dry-run")

    assert (result.exit_code, "Set VLMCONVERT_CACHE" in result.stderr) == (2, True)


def test_a_toolchain_that_is_there_needs_no_writable_cache(blocked_cache):
    assert whole_entry(Part.TOOLCHAINS, "name", lambda _: True, print).name == "name"
    with pytest.raises(VlmconvertError, match="Set VLMCONVERT_CACHE"):
        whole_entry(Part.TOOLCHAINS, "name", lambda _: False, print)


def test_a_read_only_cache_is_not_reported_as_cleared(on_small_disk):
    entry = f"{cache_root().name}/whole/graphs-0"
    done = on_small_disk(f"""
        export VLMCONVERT_CACHE="$DISK"
        mkdir -p "$DISK/{entry}" && echo data > "$DISK/{entry}/a.xml"
        mount -o remount,ro "$DISK"
        "$@" cache clear
    """)

    assert (done.returncode, done.stdout.startswith("Removed 0 B")) == (1, True)
    assert "1 item of the cache could not be removed" in done.stderr


def test_a_full_cache_is_blamed_and_not_the_disk_of_the_output(on_small_disk):
    code = "import pathlib, vlmconvert.core.disk_errors as errors; print(errors.disk_is_full(pathlib.Path()))"
    done = on_small_disk(f"""
        export VLMCONVERT_CACHE="$DISK"
        cat /dev/zero > "$DISK/filler"
        "$1" -c "{code}"
    """)

    assert done.stdout.startswith("The disk of the cache"), done.stderr
    assert "VLMCONVERT_CACHE" in done.stdout


def test_a_cache_that_is_cleared_during_a_build_is_named(cache, tmp_path):
    entry = writable_folder(Part.RESUMABLE) / f"export-{'0' * 24}"
    entry.mkdir()
    invoke("cache", "clear")

    with pytest.raises(VlmconvertError, match="was cleared while it was in use"), staging(tmp_path / "out"):
        (entry / "answer").write_text("lost")


def test_a_refused_file_is_explained_and_a_fault_of_ours_is_not(cache):
    assert "Free some space" in file_error(OSError(errno.ENOSPC, "No space left on device")).fix
    assert file_error(OSError(errno.EACCES, "Permission denied", "a.json")).message == "a.json: Permission denied."
    assert file_error(KeyError("a")) is None


def test_clearing_spares_the_folder_of_a_running_command(cache):
    log = new_log("old")
    with work_folder() as folder:
        (folder / "weights").write_text("in use")

        assert "Kept 1 folder" in invoke("cache", "clear").stdout
        assert ((folder / "weights").exists(), log.exists()) == (True, False)
    assert list((cache / "work").iterdir()) == []


def test_the_work_folder_of_a_killed_command_is_removed_by_the_next(cache):
    code = "import os, vlmconvert.core.cache as cache\nwith cache.work_folder(): os._exit(0)"
    subprocess.run([sys.executable, "-c", code], check=True)
    left = set((cache / "work").iterdir())

    with work_folder() as running, work_folder():
        assert running.exists()
        assert left
        assert left.isdisjoint((cache / "work").iterdir())


def test_leftovers_count_as_free_space_and_a_dry_run_keeps_them(store, recipe, on_small_disk):
    recipe(store.checkpoint("llava"))
    done = on_small_disk("""
        mkdir -p "$DISK/.out.vlmconvert/build-1"
        cat /dev/zero > "$DISK/.out.vlmconvert/build-1/weights"
        "$@" build recipe.yaml -o "$DISK/out" --dry-run > /dev/null; echo $?
        "$@" build recipe.yaml -o "$DISK/other" --dry-run > /dev/null; echo $?
    """)

    assert done.stdout.split() == ["0", "1"], done.stderr
    assert "which has 0 B free" in done.stderr


def test_an_output_that_waits_to_be_put_back_is_no_leftover(tmp_path):
    for name in ("previous", "build-1"):
        (tmp_path / ".out.vlmconvert" / name).mkdir(parents=True)
        (tmp_path / ".out.vlmconvert" / name / "weights").write_bytes(bytes(100))

    assert leftover_bytes(tmp_path / "out") == 100
    shutil.copytree(tmp_path / ".out.vlmconvert" / "previous", tmp_path / "out")
    assert leftover_bytes(tmp_path / "out") == 200
