"""Plan every variant, skip what is up to date, and build the rest."""

import queue
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from vlmconvert.core.errors import UsageError, VlmconvertError
from vlmconvert.core.progress import Progress, Step, silent
from vlmconvert.kinds import AUTO

from ..head_start import stand_down
from ..order import Order
from ..output.check_failed import CheckFailed
from ..recipe.model import Recipe
from ..recipe.reading import Overrides, load_variants
from ..result import BuildResult
from . import executors
from .freshness import inputs_of, is_up_to_date
from .outcome import Outcome, outcome_of, recorded_figures
from .task import BuildTask, TimedResult, timed_build


def build_all(
    recipes: str | Path | Iterable[str | Path],
    output: str | Path | None = None,
    *,
    overrides: Overrides = (),
    checks: str | None = None,
    engine: str = AUTO,
    dry_run: bool = False,
    rebuild: bool = False,
    force: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> tuple[Outcome, ...]:
    """Build each recipe, and each variant of its matrix, into a folder of its own under `output`.

    A recipe that cannot be read raises before anything is built. Any later failure is an outcome.
    """
    loaded = load_all([recipes] if isinstance(recipes, str | Path) else recipes, overrides)
    orders = [
        Order(recipe, None if output is None else Path(output) / recipe.name, checks, engine, dry_run, force)
        for recipe in loaded
    ]
    return build_orders(orders, rebuild=rebuild, jobs=jobs, scheduler=scheduler, progress=progress)


def load_all(recipes: Iterable[str | Path], overrides: Overrides) -> list[Recipe]:
    if isinstance(overrides, Iterator):
        overrides = list(overrides)
    loaded = [variant for recipe in recipes for variant in load_variants(recipe, overrides)]
    for name, count in Counter(recipe.name.casefold() for recipe in loaded).most_common():
        if count > 1:
            message = f"Two recipes are called {name}, and would share a folder."
            raise UsageError(message, "Rename one, or build them apart.")
    repos = Counter(recipe.publish_repo for recipe in loaded if recipe.is_variant and recipe.publish_repo)
    for repo, count in repos.most_common():
        if count > 1:
            message = f"{count} variants would be published to {repo}, each over the other."
            raise UsageError(message, "Put {AXIS} into publish.repo for each axis of the matrix.")
    return loaded


def build_orders(
    orders: list[Order], *, rebuild: bool, jobs: int | None, scheduler: str | None, progress: Progress
) -> tuple[Outcome, ...]:
    if jobs is not None and jobs < 1:
        raise UsageError(f"The number of jobs is {jobs}.", "Give 1 or more.")
    if scheduler:
        executors.require_dask()
    stand_down()
    outcomes: dict[str, Outcome] = {}
    tasks: dict[str, BuildTask] = {}
    for order in orders:
        name = order.recipe.name
        progress(Step(f"Planning {name}"))
        try:
            task = BuildTask(order, inputs_of(order.plan))
            if not (rebuild or order.force) and is_up_to_date(order.destination, task.inputs):
                outcomes[name] = Outcome(name, order.destination, "skipped", **recorded_figures(order.destination))
            elif order.dry_run:
                outcomes[name] = outcome_of(order, timed_build(order, silent))
            else:
                order.refuse_bad_destination()
                tasks[name] = task
        except VlmconvertError as error:
            outcomes[name] = outcome_of(order, (error, 0))
    if tasks:
        shared = next(iter(tasks.values())).order.destination.parent
        with (
            executors.cluster(scheduler, jobs, shared, progress)
            if scheduler
            else executors.this_machine(jobs or 1, progress) as executor
        ):
            for name, ended in _run(tasks, executor):
                outcomes[name] = outcome_of(tasks[name].order, ended)
                progress(Step(outcomes[name].status.capitalize(), 1, 1, "builds", name))
    return tuple(outcomes[order.recipe.name] for order in orders)


def _run(tasks: dict[str, BuildTask], executor: executors.Executor) -> Iterator[tuple[str, TimedResult]]:
    """The first build of each source goes ahead of the others, which then find its download and its graphs."""
    sources = {name: repr(task.order.plan.source.identity) for name, task in tasks.items()}
    waiting = list(tasks)
    running = dict[str, Any]()
    warm = set[str]()
    finished: queue.Queue[str] = queue.Queue()
    while waiting or running:
        for name in list(waiting):
            is_held = sources[name] not in warm and sources[name] in map(sources.get, running)
            if not is_held and executor.has_room(tasks[name], [tasks[other] for other in running]):
                waiting.remove(name)
                running[name] = executor.start(name, tasks[name])
                running[name].add_done_callback(lambda _, name=name: finished.put(name))
        try:
            name = finished.get(timeout=0.5)  # on Windows, Ctrl-C does not end an endless wait
        except queue.Empty:
            continue
        try:
            ended: TimedResult = running.pop(name).result()
        except Exception as error:  # Dask gives a build up once it has cost several workers
            ended = VlmconvertError(f"The build was lost: {type(error).__name__}: {error}", "See the workers' logs."), 0
        if isinstance(ended[0], BuildResult | CheckFailed):
            warm.add(sources[name])
        yield name, ended
