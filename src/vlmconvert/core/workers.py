"""Run a job in a process of its own, so that a crash, a hang or a kill becomes an exception.

torch, transformers, optimum, NNCF and OpenVINO load only there. A job is a function at the top of a
`*_job.py` module, which imports those libraries inside its functions. Requests, events and results are pickled, so they
hold our own types and Python's, and nothing from those libraries.
"""

import collections
import contextlib
import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, TypeVar

import psutil

from vlmconvert.core.watch import Watch, death
from vlmconvert.core.wording import without_secrets
from vlmconvert.core.worker_messages import START, Emit, Raised, Returned, SilenceLimit, Waiting, WorkerMessage

Request = TypeVar("Request")
Result = TypeVar("Result")
E = TypeVar("E")

ENVIRONMENT = {
    "OPENVINO_TELEMETRY_OPTOUT": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "USE_HUB_KERNELS": "0",  # transformers 5 would fetch code from the Hub and run it
    "TOKENIZERS_PARALLELISM": "false",
    "PYTHONHASHSEED": "0",  # set order reaches the names in a graph
    "PYTHONUTF8": "1",
    "OPENBLAS_THREAD_TIMEOUT": "20",  # NumPy's idle threads would spin for a tenth of a second after its import
    "MALLOC_MMAP_THRESHOLD_": str(8 << 20),  # glibc would map and fault in each block of weights anew
    "MALLOC_TRIM_THRESHOLD_": str(32 << 20),
}
_LEAN_HEAP = {"MALLOC_MMAP_THRESHOLD_": str(1 << 20)}
_BACKGROUND_NICENESS = 15
_Process = subprocess.Popen[bytes]
_waiting: dict[str, _Process] = {}


def run_worker(
    job: Callable[[Request, Emit[E]], Result],
    request: Request,
    *,
    on_event: Callable[[E], None] | None = None,
    log: Path | None = None,
    packages: Path | None = None,
    silence_limit: float | None = None,
    memory_limit: int | None = None,
    stop: threading.Event | None = None,
    gives_way: bool = False,
    lean_heap: bool = False,
    inputs: Iterator[object] | None = None,
    on_peak_memory: Callable[[int], None] | None = None,
) -> Result:
    """Return the job's result. A VlmconvertError of the job is raised as it is, and anything else as a WorkerFailure.

    `packages` shadows the installed ones. `silence_limit` is the time allowed between two events, without
    pauses; the job may change it. `stop` ends a job in a thread that Ctrl-C does not reach. Each of `inputs` is
    made when the job asks for it. `lean_heap` is for a job that keeps small objects between large passing ones,
    whose memory glibc could otherwise neither use again nor give back.
    """
    name = f"{job.__module__}:{job.__name__}"
    waiting = None if packages or lean_heap else _waiting.pop(name, None)
    with waiting or _start(name, packages=packages, lean_heap=lean_heap) as process:
        assert process.stdin and process.stdout and process.stderr
        if gives_way:
            with contextlib.suppress(psutil.Error):
                psutil.Process(process.pid).nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", _BACKGROUND_NICENESS))
        messages: queue.Queue[WorkerMessage | None] = queue.Queue()
        last_lines: collections.deque[str] = collections.deque(maxlen=5)
        readers = [
            threading.Thread(target=_read_messages, args=(process.stdout, messages), daemon=True),
            threading.Thread(target=keep_noise, args=(process.stderr, log, last_lines), daemon=True),
        ]
        for reader in readers:
            reader.start()
        watch = Watch(process.pid, silence_limit, memory_limit, stop)
        try:
            _send(process.stdin, request, is_last=inputs is None)
            while isinstance(outcome := _follow(messages, watch, on_event), Waiting):
                assert inputs
                _send(process.stdin, next(inputs, None), is_last=False)
            if outcome is None:
                process.wait()
        finally:
            process.kill()
            with contextlib.suppress(OSError):
                process.stdin.close()
            for reader in readers:
                reader.join(5)
    if on_peak_memory:
        on_peak_memory(watch.peak_memory)
    if outcome is None:
        raise death(process.returncode, watch.peak_memory, " ".join(last_lines))
    if isinstance(outcome, Raised):
        raise outcome.error
    result: Result = outcome.value
    return result


def stand_by(job: str, warm_up: str) -> None:
    """Start a worker now for a job that may be run soon, unless one waits already. It calls `warm_up` meanwhile.

    Both are named as `module:function`.
    """
    if job not in _waiting:
        _waiting[job] = _start(job, warm_up)


def dismiss(job: str) -> None:
    """End a worker that stands by for a job, if there is one."""
    if process := _waiting.pop(job, None):
        with process:
            process.kill()


def _start(*functions: str, packages: Path | None = None, lean_heap: bool = False) -> _Process:
    environment = {**os.environ, **ENVIRONMENT, **(_LEAN_HEAP if lean_heap else {})}
    if packages:
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(packages), environment.get("PYTHONPATH")]))
    # -P keeps the working directory, which may be a stranger's model, off the import path.
    command = [sys.executable, "-P", "-m", "vlmconvert.core.worker_main", str(os.getpid()), *functions]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment)


def _send(pipe: IO[bytes], value: object, *, is_last: bool) -> None:
    with contextlib.suppress(OSError):  # a worker that has died is noticed by its silence
        pickle.dump(value, pipe)
        pipe.flush()
        if is_last:
            pipe.close()


def _follow(
    messages: queue.Queue[WorkerMessage | None], watch: Watch, on_event: Callable[[E], None] | None
) -> Returned | Raised | Waiting | None:
    """Pass events on until the job ends or waits. Return None if it died."""
    while True:
        try:
            message = messages.get(timeout=0.1)
        except queue.Empty:
            watch.check()
            continue
        if isinstance(message, Returned | Raised | Waiting | None):
            return message
        if isinstance(message, SilenceLimit):
            watch.silence_limit = message.seconds
        elif on_event:
            on_event(message.value)
        watch.heard()
        watch.check()


def _read_messages(stream: IO[bytes], messages: queue.Queue[WorkerMessage | None]) -> None:
    for line in stream:
        if line.endswith(START):
            break
    try:
        while True:
            messages.put(pickle.load(stream))
    except (EOFError, pickle.UnpicklingError):  # the second is the half message of a killed worker
        messages.put(None)
    except Exception as error:
        messages.put(Raised(error))


def keep_noise(stream: IO[bytes], log: Path | None, last_lines: collections.deque[str]) -> None:
    with stream:
        for raw in stream:
            line = without_secrets(raw.decode("utf-8", "replace").replace("\0", ""))
            if line.strip():
                last_lines.append(line.strip())
            if log:
                # A full disk must not stop the pipe from draining.
                with contextlib.suppress(OSError), log.open("a", encoding="utf-8") as file:
                    file.write(line)
