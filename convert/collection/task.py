"""One build of a collection, in a process of its own. A thread here runs it just as a Dask worker does."""

import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.progress import Progress, Step, silent
from vlmconvert.core.toolchains import library_versions
from vlmconvert.core.wording import listed
from vlmconvert.core.worker_failure import WorkerFailure
from vlmconvert.core.worker_messages import Emit
from vlmconvert.core.workers import run_worker

from ..build import BuildResult, run_build
from ..cache import package_code
from ..output.staging import tidy_up
from ..planned import PlannedBuild
from .freshness import mark_built

_SHARED_STORAGE_SECONDS = 10  # a network file system may show a new file late
TimedResult = tuple[BuildResult | VlmconvertError, float]
"""The result or the error of a build, and the seconds that it took."""


@dataclass(frozen=True)
class BuildTask:
    planned: PlannedBuild
    inputs: str
    code: str = field(default_factory=package_code)
    """Of the vlmconvert that made the plan."""

    @property
    def memory(self) -> int:
        return max(self.planned.plan.needs.memory, self.planned.plan.needs.check_memory)


def build_job(task: BuildTask, emit: Emit[Step]) -> BuildResult:
    result = run_build(task.planned, emit)
    mark_built(result.directory, task.inputs)
    return result


def run_task(task: BuildTask, progress: Progress = silent, stop: threading.Event | None = None) -> TimedResult:
    """Never raises, so one failure does not stop the rest."""
    began = time.monotonic()
    result: BuildResult | VlmconvertError
    try:
        tidy_up(task.planned.destination)
        result = run_worker(build_job, task, on_event=progress, stop=stop)
    except VlmconvertError as error:
        result = error
    except WorkerFailure as failure:
        tidy_up(task.planned.destination)
        result = VlmconvertError(f"The build {failure}.", "Build it alone with --verbose, or lower --jobs.")
    return result, time.monotonic() - began


def run_task_elsewhere(task: BuildTask, marker: Path, versions: dict[str, str]) -> TimedResult:
    """The plan was made on another machine, and holds only if this one has its files and its libraries."""
    deadline = time.monotonic() + _SHARED_STORAGE_SECONDS
    while not marker.exists():
        if time.monotonic() > deadline:
            fix = "Put the output on storage that every worker mounts at that same path."
            return VlmconvertError(f"The worker does not share {marker.parent} with this machine.", fix), 0
        time.sleep(0.2)
    if absent := [path for path in task.planned.plan.local_paths if not path.exists()]:
        return VlmconvertError(f"The worker cannot see {absent[0]}.", "Put it on the shared storage."), 0
    if differing := sorted({name for name, _ in library_versions().items() ^ versions.items()}):
        fix = "Install the same packages on every worker."
        return VlmconvertError(f"The worker has other versions of {listed(differing)} than this machine.", fix), 0
    if task.code != package_code():
        fix = "Install the same vlmconvert on every worker, and restart the workers."
        return VlmconvertError("The worker's vlmconvert has other code than this machine's.", fix), 0
    return run_task(task)
