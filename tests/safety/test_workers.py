"""A paused worker is waited for, and a lost one is never taken for a pass."""

import os
import pkgutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

import vlmconvert
from tests.support import damage
from tests.support.commands import invoke
from tests.support.jobs import losing
from tests.support.store import ROOT
from vlmconvert.convert.export.weightless_job import trace_weightless
from vlmconvert.convert.head_start import WARM_UPS
from vlmconvert.convert.jobs import JobRunner, WorkerLost
from vlmconvert.core.progress import silent
from vlmconvert.core.workers import dismiss, run_worker, stand_by
from vlmconvert.runtime.devices import listed_devices

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

PARENT = """
import pathlib, sys
from tests.support.jobs import answer_when_told
from vlmconvert.core.workers import run_worker
def show(pid):
    print(pid, flush=True)
print(run_worker(answer_when_told, pathlib.Path(sys.argv[1]), on_event=show))
"""


@pytest.mark.slow
@pytest.mark.parametrize("paused", ["both", "worker", "parent", "neither"])
def test_a_pause_does_not_count_as_silence(tmp_path, paused):
    command = [sys.executable, "-c", PARENT, tmp_path / "go"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(ROOT)}, **pipes) as parent:
        worker = int(parent.stdout.readline())
        if paused == "neither":
            assert "was stopped after 2 s without progress" in parent.stderr.read()
            return
        processes = {"both": [parent.pid, worker], "worker": [worker], "parent": [parent.pid]}[paused]
        time.sleep(0.1)
        for process in processes:
            os.kill(process, signal.SIGSTOP)
        time.sleep(2.5)
        for process in processes:
            os.kill(process, signal.SIGCONT)
        time.sleep(0.2)
        (tmp_path / "go").touch()

        assert parent.stdout.read() == "answered\n", parent.stderr.read()


def unfinished(report):
    return [finding.rule for finding in report.errors if "did not finish" in finding.message]


def test_a_lost_rewrite_is_an_error(store, copy_of):
    folder = copy_of(store.export("llava"))
    damage.reads_input("beam_idx")(folder, store)

    with losing("rewrite_job:try_paged_attention"):
        report = vlmconvert.validate(folder, select=["PARAM008"])

    assert unfinished(report) == ["PARAM008"]


def test_a_lost_measurement_of_the_activations_is_an_error(store):
    with losing("activations_job:measure_peaks"):
        report = vlmconvert.validate(store.export("llava"), device="gpu", run=True, select=["RUN008"])

    assert unfinished(report) == ["RUN008"]


@pytest.mark.parametrize(("device", "rule"), [("cpu", "RUN007"), ("npu", "PATH001")])
def test_a_lost_second_run_is_an_error(store, device, rule):
    with losing("generation_jobs:generate", spared=1):
        report = vlmconvert.validate(store.export("llava"), device=device, run=True, select=[rule, "RUN003"])

    assert set(unfinished(report)) == {rule}
    assert ("RUN003" in report.passed) == (device == "npu")  # on the CPU, the second backend's run was lost too


def test_a_lost_list_of_devices_gives_a_plain_message(store, monkeypatch):
    monkeypatch.delenv("VLMCONVERT_DEVICES")
    listed_devices.cache_clear()

    with losing("devices_job:list_devices"):
        result = invoke("validate", store.export("llava"), "--device", "gpu", "--select", "MEM")

    assert result.exit_code == 1
    assert "error: The worker that lists OpenVINO's devices was killed" in result.stderr


def test_a_crashed_job_is_not_taken_for_one_that_refused(tmp_path):
    class Crash:
        def __reduce__(self):
            return os._exit, (3,)

    with pytest.raises(WorkerLost, match="ended with status 3"):
        JobRunner(tmp_path, tmp_path / "log", silent).run(trace_weightless, Crash(), "Tracing")


def test_fix_fails_when_its_worker_is_lost(store, copy_of, tmp_path, monkeypatch):
    monkeypatch.setenv("VLMCONVERT_CACHE", str(tmp_path / "cache"))
    folder = copy_of(store.export("llava"))
    (folder / "openvino_detokenizer.xml").unlink()

    with losing("tokenizer_ir_job:write_tokenizer_irs"):
        result = invoke("fix", folder, "-o", tmp_path / "fixed")

    assert result.exit_code == 1
    assert "the worker was killed" in result.stderr
    assert not (tmp_path / "fixed").exists()


def note_warm_up():
    os.environ["WARM"] = "1"


def say_if_warm(request, emit):
    return "WARM" in os.environ


def test_a_worker_that_stands_by_runs_one_job_and_ends_when_it_is_dismissed(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    before = psutil.Process().children()
    names = f"{__name__}:say_if_warm", f"{__name__}:note_warm_up"

    stand_by(*names)
    answers = [run_worker(say_if_warm, None) for _ in range(2)]
    stand_by(*names)
    stand_by(*names)
    assert len(psutil.Process().children()) == len(before) + 1
    dismiss(names[0])

    assert answers == [True, False]
    assert psutil.Process().children() == before


@pytest.mark.parametrize("name", [*WARM_UPS, *WARM_UPS.values()])
def test_a_builds_head_start_names_each_function_where_it_is_defined(name):
    function = pkgutil.resolve_name(name)

    assert f"{function.__module__}:{function.__name__}" == name
