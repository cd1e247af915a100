"""Run a conversion job in a worker, and put its failure in plain words."""

import contextlib
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from vlmconvert.core.disk_errors import disk_is_full
from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.progress import Progress, Step, silent
from vlmconvert.core.toolchains import Toolchain, provide
from vlmconvert.core.worker_failure import Shortage, WorkerFailure
from vlmconvert.core.worker_messages import Emit
from vlmconvert.core.workers import run_worker
from vlmconvert.runtime.known_errors import gist

T = TypeVar("T")
Request = TypeVar("Request")
_FULL_BELOW = 1 << 20


class JobFailed(VlmconvertError):
    """The job raised, for a cause other than the machine's memory, disk or packages."""


class WorkerLost(VlmconvertError):
    """The worker was killed, crashed or ran out of memory. Nothing may go on as if the job had been refused."""


@dataclass(frozen=True)
class JobRunner:
    """Runs the jobs of one build, which share a work folder, a log and a progress callback."""

    folder: Path
    log: Path
    progress: Progress
    stop: threading.Event | None = None
    """Ends the jobs of a thread that Ctrl-C does not reach."""
    gives_way: bool = False
    """Whether the jobs run at a lower priority."""

    def new_folder(self, label: str) -> Path:
        return Path(tempfile.mkdtemp(prefix=f"{label}-", dir=self.folder))

    def run(
        self,
        job: Callable[[Request, Emit[Any]], T],
        request: Request,
        stage: str,
        toolchain: Toolchain | None = None,
        *,
        lean_heap: bool = False,
        inputs: Iterator[object] | None = None,
        on: Callable[[Any], None] | None = None,
    ) -> T:
        """The job asks for each of `inputs` in turn. `on` gets what it emits besides its progress."""
        packages = provide(toolchain, self.progress) if toolchain else None
        self.progress(Step(stage))

        def relay(event: object) -> None:
            nonlocal stage
            if isinstance(event, Step):
                stage = event.stage
                self.progress(event)
            elif on:
                on(event)

        try:
            return run_worker(
                job,
                request,
                on_event=relay,
                log=self.log,
                packages=packages,
                stop=self.stop,
                gives_way=self.gives_way,
                lean_heap=lean_heap,
                inputs=inputs,
            )
        except WorkerFailure as failure:
            raise self._explained(failure, stage) from failure

    def _explained(self, failure: WorkerFailure, stage: str) -> VlmconvertError:
        if failure.shortage is Shortage.DISK or shutil.disk_usage(self.folder).free < _FULL_BELOW:
            return disk_is_full(self.folder.parent)
        message = f"{stage}: the worker {failure.what}{f': {gist(failure.detail)}' if failure.detail else ''}."
        if failure.out_of_memory:
            return WorkerLost(message, "Close other programs, or use a machine with the memory that --dry-run names.")
        if failure.lost:
            return WorkerLost(message, f"Run the command again. If it fails again, see {self.log}")
        if failure.shortage is Shortage.PACKAGE:
            return VlmconvertError(message, "Pin the missing packages under toolchain.packages in the recipe.")
        return JobFailed(message, f"The full log is {self.log}")


@contextlib.contextmanager
def in_background(runner: JobRunner, work: Callable[[JobRunner], T], *, gives_way: bool = True) -> Iterator[Future[T]]:
    """Do `work` in a thread, without progress. Leaving the block stops its jobs and waits for it."""
    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        try:
            yield pool.submit(work, replace(runner, stop=stop, progress=silent, gives_way=gives_way))
        finally:
            stop.set()
