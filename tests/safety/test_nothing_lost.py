"""Whatever stops a build, the previous output stays whole."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

import vlmconvert
from tests.support import damage
from tests.support.commands import COMMAND, invoke, spawn
from tests.support.files import hashes
from vlmconvert.convert.output.staging import staging

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")


@pytest.fixture
def previous(store, copy_of):
    return copy_of(store.build("llava"), "models/llava")


@pytest.fixture
def quick_recipe(store, recipe):
    """From an OpenVINO directory, so that a build reaches its writing stages in seconds."""
    return recipe(store.export("llava"))


def _as_in_a_terminal():
    """A test run in the background ignores Ctrl-C, and hands that down."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def start_until(stage, *arguments):
    process = subprocess.Popen(
        [*COMMAND, *map(str, arguments)],
        stderr=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=_as_in_a_terminal,
    )
    assert any(line.startswith(stage) for line in process.stderr), f"the build ended before {stage}"
    return process


def beside(folder):
    return sorted(path.name for path in folder.parent.iterdir())


@posix_only
def test_a_kill_leaves_the_previous_output_and_the_next_build_clears_the_rest(previous, quick_recipe):
    before = hashes(previous)
    with start_until("Compressing text_embeddings", "build", quick_recipe, "-o", previous) as process:
        workers = psutil.Process(process.pid).children()
        process.kill()

    assert hashes(previous) == before
    assert len(beside(previous)) > 1
    _, alive = psutil.wait_procs(workers, timeout=30)
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in alive)

    assert spawn("build", quick_recipe, "-o", previous).returncode == 0
    assert beside(previous) == ["llava"]
    assert hashes(previous) != before
    assert vlmconvert.validate(previous).ok


@pytest.mark.slow
@posix_only
@pytest.mark.parametrize(
    ("victim", "sent", "status", "says"),
    [
        ("build", "SIGINT", 130, "Interrupted"),
        ("build", "SIGTERM", 130, "Interrupted"),
        ("worker", "SIGKILL", 1, "most likely for lack of memory"),
        ("worker", "SIGSEGV", 1, "crashed (Segmentation fault)"),
    ],
)
def test_a_signal_gives_a_plain_message_and_leaves_nothing_behind(previous, quick_recipe, victim, sent, status, says):
    before = hashes(previous)
    with start_until("Compressing language", "build", quick_recipe, "-o", previous) as process:
        os.kill(
            process.pid if victim == "build" else psutil.Process(process.pid).children()[0].pid, getattr(signal, sent)
        )
        errors = process.stderr.read()

    assert process.returncode == status
    assert says in errors
    assert "Traceback" not in errors
    assert hashes(previous) == before
    assert beside(previous) == ["llava"]


# The plan refuses a disk that is too small, so this one is filled once the build is under way.
FILL_A_SMALL_DISK = """
set -e
mount -t tmpfs -o size=32m small "$1"
cp -r "$2" "$1/llava"
disk=$1; recipe=$3; shift 3
"$@" build "$recipe" -o "$disk/llava" 2>&1 | while read -r line; do
    echo "$line"
    case $line in "Starting to write the weights") cat /dev/zero > "$disk/filler" 2> /dev/null || true;; esac
done
ls -A "$disk"
cd "$disk/llava" && sha256sum * > "$recipe.sums"
"""


@pytest.mark.slow
@posix_only
def test_a_disk_that_fills_up_leaves_the_previous_output(previous, quick_recipe, tmp_path):
    private_mounts = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    if subprocess.run(["sh", "-c", "unshare --map-root-user --mount true"]).returncode:
        pytest.skip("this system grants no private mounts")
    (disk := tmp_path / "disk").mkdir()

    done = subprocess.run(
        [*private_mounts, FILL_A_SMALL_DISK, "-", disk, previous, quick_recipe, *COMMAND],
        capture_output=True,
        text=True,
    )

    assert "is full" in done.stdout, done.stdout + done.stderr
    assert done.stdout.split()[-2:] == ["filler", "llava"]
    assert ".llava.vlmconvert" not in done.stdout.split()
    sums = (line.split() for line in (tmp_path / "recipe.yaml.sums").read_text().splitlines())
    assert {name: digest for digest, name in sums} == hashes(previous)


@posix_only
def test_a_refused_write_leaves_the_previous_output(previous, quick_recipe):
    import resource

    before = hashes(previous)

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    done = spawn("build", quick_recipe, "-o", previous, preexec_fn=limit_files)

    assert done.returncode == 1
    assert "is full" in done.stderr
    assert hashes(previous) == before
    assert beside(previous) == ["llava"]


def test_a_failed_check_leaves_the_previous_output(store, previous, copy_of, recipe):
    before, source = hashes(previous), copy_of(store.export("llava"), "holed")
    damage.fill_matrix(damage.LANGUAGE, b"\0")(source, store)

    with pytest.raises(vlmconvert.CheckFailed) as error:
        vlmconvert.build(recipe(source), previous, overrides={"submodels.language.weights": "fp16"})

    assert [finding.rule for finding in error.value.report.errors] == ["FILE009"]
    assert hashes(previous) == before
    assert beside(previous) == ["llava", "llava.vlmconvert-failed.html"]


def test_a_second_build_to_the_same_place_is_refused(previous, quick_recipe):
    with staging(previous) as first:
        second = spawn("build", quick_recipe, "-o", previous)

        assert first.model.exists()
    assert second.returncode == 1
    assert "Another build is writing" in second.stderr


def test_a_swap_that_was_stopped_halfway_is_undone(previous):
    before = hashes(previous)
    (area := previous.with_name(".llava.vlmconvert")).mkdir()
    previous.rename(area / "previous")

    with staging(previous):
        assert hashes(previous) == before


def test_files_that_we_did_not_write_need_force(previous, quick_recipe):
    (previous / "notes.txt").write_text("mine")

    refused = invoke("build", quick_recipe, "-o", previous)

    assert refused.exit_code == 2
    assert "holds notes.txt, which vlmconvert did not write" in refused.stderr
    assert invoke("build", quick_recipe, "-o", previous, "--force", "--checks", "static").exit_code == 0
    assert not (previous / "notes.txt").exists()


@pytest.mark.parametrize("kept", ["source", "recipe", "working directory", "source through a link"])
def test_force_never_replaces_what_the_build_stands_on(store, copy_of, tmp_path, monkeypatch, kept):
    (folder := tmp_path / "folder" / "inner").mkdir(parents=True)
    source = copy_of(store.checkpoint("llava"), "folder/source" if kept.startswith("source") else "source")
    if kept.endswith("link"):
        (tmp_path / "link").symlink_to(source)
        source = tmp_path / "link"
    recipe = (folder if kept == "recipe" else tmp_path) / "recipe.yaml"
    recipe.write_text(f"source: {{model: '{source}'}}")
    monkeypatch.chdir(folder if kept == "working directory" else tmp_path)

    result = invoke("build", recipe, "-o", folder.parent, "--force")

    assert result.exit_code == 2
    assert "would be replaced, but it holds" in result.stderr


def test_an_edited_output_needs_force(previous, quick_recipe):
    (previous / "chat_template.jinja").write_text("mine")

    assert "holds an edited chat_template.jinja" in invoke("build", quick_recipe, "-o", previous).stderr


def test_force_never_replaces_the_folder_that_a_linked_weight_lies_in(store, copy_of, recipe):
    base, tuned = copy_of(store.checkpoint("llava"), "base"), copy_of(store.checkpoint("llava"), "tuned")
    (tuned / "model.safetensors").unlink()
    (tuned / "model.safetensors").symlink_to(base / "model.safetensors")

    assert "would be replaced, but it holds" in invoke("build", recipe(tuned), "-o", base, "--force").stderr


def test_the_default_folder_of_another_model_is_not_replaced_unasked(store, copy_of, recipe, tmp_path, monkeypatch):
    copy_of(store.build("llava"), "output/recipe")
    monkeypatch.chdir(tmp_path)

    assert "a build of another model" in invoke("build", recipe(store.checkpoint("qwen2_5_vl")), "--dry-run").stderr
    assert invoke("build", recipe(store.checkpoint("llava")), "--dry-run").exit_code == 0


@pytest.mark.parametrize("output", ["x" * 300, "recipe.yaml/inside"], ids=["too long", "under a file"])
def test_a_destination_that_cannot_be_made_is_refused(quick_recipe, tmp_path, output):
    assert invoke("build", quick_recipe, "-o", tmp_path / output).exit_code == 2
