"""The stage of a build that traces the submodels, with whichever engine can, and hands each on as it is done."""

import contextlib
import queue
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, replace
from pathlib import Path

from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.progress import Step
from vlmconvert.kinds import Engine

from ..jobs import JobRunner, in_background
from ..plan.model import Plan
from ..plan.needs import estimate_needs, refuse_without_disk, refuse_without_memory
from ..skeleton.model import Unstreamable
from ..skeleton.traced import Traced
from ..source.formats import NAME_THE_ORIGINAL
from ..weights.model import Weights
from .weightless import WeightlessExport
from .whole import export_whole


@dataclass(frozen=True)
class Exported:
    engine: Engine
    """The one that did the work."""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Tracing:
    arrivals: queue.Queue[Traced | None]
    ended: Future[Exported]
    runner: JobRunner
    """For jobs that run beside the trace. They give way to it, and show no progress until it has ended."""

    def graphs(self) -> Iterator[Traced]:
        """After a fallback, a submodel may come a second time, and that one counts."""
        while True:
            with contextlib.suppress(queue.Empty):
                graph = self.arrivals.get(timeout=0.5)  # on Windows, Ctrl-C does not end an endless wait
                if graph is None:
                    break
                yield graph
        self.ended.result()


@contextlib.contextmanager
def tracing(plan: Plan, weights: Weights, folder: Path, runner: JobRunner) -> Iterator[Tracing]:
    """Tracing keeps one core busy, and the others can write meanwhile. The exporter's small files go to `folder`."""
    arrivals: queue.Queue[Traced | None] = queue.Queue()
    weightless = WeightlessExport(plan, weights, runner) if plan.engine == Engine.STREAM else None

    def trace(stoppable: JobRunner) -> Exported:
        reporting = replace(stoppable, progress=runner.progress)
        if weightless is None:
            export_whole(plan, weights.folder, folder, reporting, arrivals.put)
            return Exported(Engine.OPTIMUM)
        try:
            weightless.run(folder, reporting, arrivals.put)
        except Unstreamable as reason:
            return _fall_back(plan, reason, weights, folder, reporting, arrivals.put)
        return Exported(Engine.STREAM)

    with in_background(runner, trace, gives_way=False) as ended:
        ended.add_done_callback(lambda _: arrivals.put(None))
        if weightless is None:  # the whole model is in memory, and nothing should add to that
            ended.result()

        def report(step: Step) -> None:
            if ended.done():
                runner.progress(step)

        is_slow = weightless is not None and not weightless.is_cached
        yield Tracing(arrivals, ended, replace(runner, progress=report, gives_way=is_slow))


def _fall_back(
    plan: Plan, reason: Unstreamable, weights: Weights, folder: Path, runner: JobRunner, send: Callable[[Traced], None]
) -> Exported:
    refusal = f"The weights cannot be streamed, because {reason}."
    if weights.write_out is None:
        raise VlmconvertError(refusal, NAME_THE_ORIGINAL) from reason
    if not plan.may_fall_back:
        raise VlmconvertError(refusal, "Leave --engine out.") from reason
    note = f"The optimum engine was used, because {reason}."
    runner.progress(Step(note))
    plan = replace(plan, needs=estimate_needs(plan.source, plan.submodels, plan.checks, Engine.OPTIMUM))
    refuse_without_memory(plan.needs, str(reason))
    refuse_without_disk(plan, folder)
    weights.write_out(runner)
    export_whole(plan, weights.folder, folder, runner, send)
    return Exported(Engine.OPTIMUM, (note,))
