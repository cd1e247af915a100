"""Where builds run: in threads of this machine, or on a Dask cluster."""

import contextlib
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import psutil

from vlmconvert.core.errors import UsageError, VlmconvertError
from vlmconvert.core.progress import Progress, Step
from vlmconvert.core.toolchains import library_versions
from vlmconvert.core.wording import without_secrets

from .task import BuildTask, run_task, run_task_elsewhere

_MEMORY_SHARE = 0.9
_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Executor:
    start: Callable[[str, BuildTask], Any]
    """Takes a name to report under, and returns a future."""
    jobs: int | None
    memory: float | None

    def has_room(self, task: BuildTask, running: list[BuildTask]) -> bool:
        """One build may always run; its plan says so if it is too large."""
        fits = self.memory is None or sum(other.memory for other in (task, *running)) <= self.memory
        return not running or (fits and (self.jobs is None or len(running) < self.jobs))


@contextlib.contextmanager
def this_machine(jobs: int, progress: Progress) -> Iterator[Executor]:
    stop = threading.Event()

    def start(name: str, task: BuildTask) -> Any:
        return pool.submit(run_task, task, lambda step: progress(replace(step, build=name)), stop)

    with ThreadPoolExecutor(jobs) as pool:
        try:
            yield Executor(start, jobs, _MEMORY_SHARE * psutil.virtual_memory().available)
        finally:
            stop.set()


def require_dask() -> Any:
    try:
        import distributed
    except ImportError as error:
        raise UsageError(
            "--scheduler needs Dask.", "Install vlmconvert with its extra: pip install '.[dask]'"
        ) from error
    return distributed


@contextlib.contextmanager
def cluster(address: str, jobs: int | None, shared: Path, progress: Progress) -> Iterator[Executor]:
    """Dask places the builds, and runs those of a lost worker again."""
    try:
        client = require_dask().Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        fix = "Start one with `dask scheduler`, and give its address, such as tcp://10.0.0.5:8786."
        raise VlmconvertError(f"No Dask scheduler answers at {without_secrets(address)}.", fix) from error
    shared.mkdir(parents=True, exist_ok=True)
    with client, tempfile.NamedTemporaryFile(prefix=".vlmconvert-shared-", dir=shared) as file:
        marker = Path(file.name)
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        declared = [worker["resources"].get("memory", 0) for worker in workers]
        if not workers:
            progress(Step("Waiting for a Dask worker to join"))

        def start(name: str, task: BuildTask) -> Any:
            progress(Step("Handed to the cluster", build=name))
            resources = {"memory": min(task.memory, max(declared))} if declared and all(declared) else None
            return client.submit(run_task_elsewhere, task, marker, library_versions(), pure=False, resources=resources)

        yield Executor(start, jobs, None)
