"""One build of a collection, in a process of its own. A thread here runs it just as a Dask worker does."""

import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

from vlmconvert.core.cache_keys import package_code
from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.progress import Progress, Step, silent
from vlmconvert.core.toolchains import library_versions
from vlmconvert.core.wording import listed
from vlmconvert.core.worker_failure import WorkerFailure
from vlmconvert.core.worker_messages import Emit
from vlmconvert.core.workers import run_worker

from ..build import run_build
from ..order import Order
from ..output.staging import tidy_up
from ..result import BuildResult
from .freshness import mark_built

_SHARED_STORAGE_SECONDS = 10  # a network file system may show a new file late
TimedResult = tuple[BuildResult | VlmconvertError, float]
"""The result or the error of a build, and the seconds that it took."""


@dataclass(frozen=True)
class BuildTask:
    order: Order
    inputs: str
    code: str = field(default_factory=package_code)
    """Of the vlmconvert that made the plan."""

    @property
    def memory(self) -> int:
        return max(self.order.plan.needs.memory, self.order.plan.needs.check_memory)


def timed_build(order: Order, progress: Progress) -> TimedResult:
    """In this process. A failure is a result."""
    began = time.monotonic()
    try:
        return run_build(order, progress), time.monotonic() - began
    except VlmconvertError as error:
        return error, time.monotonic() - began


def build_job(task: BuildTask, emit: Emit[Step]) -> TimedResult:
    result, seconds = timed_build(task.order, emit)
    if isinstance(result, BuildResult):
        mark_built(result.directory, task.inputs)
    return result, seconds


def run_task(task: BuildTask, progress: Progress = silent, stop: threading.Event | None = None) -> TimedResult:
    """Never raises, so one failure does not stop the rest."""
    began = time.monotonic()
    tidy_up(task.order.destination)
    try:
        return run_worker(build_job, task, on_event=progress, stop=stop)
    except VlmconvertError as error:
        return error, time.monotonic() - began
    except WorkerFailure as failure:
        tidy_up(task.order.destination)
        lost = VlmconvertError(f"The build {failure}.", "Build it alone with --verbose, or lower --jobs.")
        return lost, time.monotonic() - began


def run_task_elsewhere(task: BuildTask, marker: Path, versions: dict[str, str]) -> TimedResult:
    """The plan was made on another machine, and holds only if this one has its files and its libraries."""
    deadline = time.monotonic() + _SHARED_STORAGE_SECONDS
    while not marker.exists():
        if time.monotonic() > deadline:
            fix = "Put the output on storage that every worker mounts at that same path."
            return VlmconvertError(f"The worker does not share {marker.parent} with this machine.", fix), 0
        time.sleep(0.2)
    if absent := [path for path in task.order.plan.local_paths if not path.exists()]:
        return VlmconvertError(f"The worker cannot see {absent[0]}.", "Put it on the shared storage."), 0
    if differing := sorted({name for name, _ in library_versions().items() ^ versions.items()}):
        fix = "Install the same packages on every worker."
        return VlmconvertError(f"The worker has other versions of {listed(differing)} than this machine.", fix), 0
    if task.code != package_code():
        fix = "Install the same vlmconvert on every worker, and restart the workers."
        return VlmconvertError("The worker's vlmconvert has other code than this machine's.", fix), 0
    return run_task(task)
