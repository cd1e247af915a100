"""Plan every variant, skip what is up to date, and build the rest."""

import queue
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from vlmconvert.core.errors import UsageError, VlmconvertError
from vlmconvert.core.progress import Progress, Step, silent
from vlmconvert.kinds import AUTO

from ..build import BuildResult, run_build
from ..head_start import INSPECTING, ready_for
from ..output.check_failed import CheckFailed
from ..planned import plan_build, refuse_bad_destination
from ..recipe.model import Recipe
from ..recipe.reading import Overrides, load_variants
from . import executors
from .freshness import inputs_of, is_up_to_date
from .outcome import Outcome, finished_outcome, planned_outcome, recorded_figures, refused_outcome
from .task import BuildTask, TimedResult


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
    folders = {recipe.name: None if output is None else Path(output) / recipe.name for recipe in loaded}
    options: dict[str, Any] = {"checks": checks, "engine": engine, "dry_run": dry_run, "force": force}
    return build_loaded(loaded, folders, **options, rebuild=rebuild, jobs=jobs, scheduler=scheduler, progress=progress)


def build_alone(
    recipe: Recipe,
    output: Path | None,
    *,
    checks: str | None,
    engine: str,
    dry_run: bool,
    force: bool,
    progress: Progress,
) -> Outcome:
    """Build one recipe in this process, even if its output is up to date. A failure is an outcome."""
    with ready_for(INSPECTING, dry_run=dry_run):
        progress(Step("Planning"))
        try:
            planned = plan_build(recipe, output, checks=checks, engine=engine, force=force)
            if dry_run:
                return planned_outcome(recipe.name, planned)
        except VlmconvertError as error:
            return refused_outcome(recipe.name, output, error)
        began = time.monotonic()
        result: BuildResult | VlmconvertError
        try:
            result = run_build(planned, progress)
        except VlmconvertError as error:
            result = error
    return finished_outcome(recipe.name, planned.destination, (result, time.monotonic() - began))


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


def build_loaded(
    recipes: list[Recipe],
    folders: dict[str, Path | None],
    *,
    checks: str | None,
    engine: str,
    dry_run: bool,
    rebuild: bool,
    force: bool,
    jobs: int | None,
    scheduler: str | None,
    progress: Progress,
) -> tuple[Outcome, ...]:
    if jobs is not None and jobs < 1:
        raise UsageError(f"The number of jobs is {jobs}.", "Give 1 or more.")
    if scheduler:
        executors.require_dask()
    outcomes: dict[str, Outcome] = {}
    tasks: dict[str, BuildTask] = {}
    for recipe in recipes:
        name = recipe.name
        progress(Step(f"Planning {name}"))
        try:
            planned = plan_build(recipe, folders[name], checks=checks, engine=engine, force=force)
            task = BuildTask(planned, inputs_of(planned.plan))
            if not (rebuild or force) and is_up_to_date(planned, task.inputs):
                outcomes[name] = Outcome(name, planned.destination, "skipped", **recorded_figures(planned.destination))
            elif dry_run:
                outcomes[name] = planned_outcome(name, planned)
            else:
                refuse_bad_destination(planned)
                tasks[name] = task
        except VlmconvertError as error:
            outcomes[name] = refused_outcome(name, folders[name], error)
    if tasks:
        shared = next(iter(tasks.values())).planned.destination.parent
        with (
            executors.cluster(scheduler, jobs, shared, progress)
            if scheduler
            else executors.this_machine(jobs or 1, progress) as executor
        ):
            for name, ended in _run(tasks, executor):
                outcomes[name] = finished_outcome(name, tasks[name].planned.destination, ended)
                progress(Step(outcomes[name].status.capitalize(), 1, 1, "builds", name))
    return tuple(outcomes[recipe.name] for recipe in recipes)


def _run(tasks: dict[str, BuildTask], executor: executors.Executor) -> Iterator[tuple[str, TimedResult]]:
    """The first build of each source goes ahead of the others, which then find its download and its graphs."""
    sources = {name: repr(task.planned.plan.source.identity) for name, task in tasks.items()}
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
