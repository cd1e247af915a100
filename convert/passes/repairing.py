"""Apply the passes that a finished directory lacks, for `fix`."""

import contextlib
import os
from collections.abc import Iterator

from vlmconvert.families import UnusableValue
from vlmconvert.modeldir.directory import Blocked
from vlmconvert.modeldir.files import plain_file
from vlmconvert.modeldir.model import Model
from vlmconvert.modeldir.speedups import speedups_in
from vlmconvert.modeldir.static_set import static_files

from ..jobs import JobFailed, JobRunner
from . import passes_for
from .edit_job import Edit, edit_finished
from .model import ChosenPass, Pass
from .speeding import speed_up


def wanted_passes(model: Model) -> list[ChosenPass]:
    with contextlib.suppress(Blocked, UnusableValue):
        return [chosen for chosen in passes_for(model) if chosen.name not in model.passes_off]
    return []


def repair_graphs(model: Model, runner: JobRunner) -> Iterator[tuple[Pass, str]]:
    """Yield each pass with each file that it changed. A rule names the cause of what cannot be done."""
    folder = model.directory.path
    with contextlib.suppress(Blocked, UnusableValue, JobFailed):
        wanted = wanted_passes(model)
        for submodel in model.submodels:
            passes = tuple(
                chosen for chosen in wanted if submodel.xml in chosen.files and not chosen.definition.is_speedup
            )
            files = submodel.xml, plain_file(submodel.xml), *static_files(submodel)
            for file in (file for file in files if passes and file in model.directory.sizes):
                request = Edit(folder / file, passes, runner.new_folder("edited"), folder / submodel.bin)
                applied = runner.run(edit_finished, request, f"Running the passes of {file}")
                yield from ((chosen.definition, file) for chosen in passes if chosen.name in applied)


def undo_unsuited_speedups(model: Model) -> Iterator[tuple[list[str], str]]:
    """Put the plain graph back where the target does not want a pass for speed. Yield those undone, with the file."""
    folder = model.directory.path
    with contextlib.suppress(Blocked, UnusableValue):
        wanted = {chosen.name for chosen in passes_for(model)}
        for submodel in model.submodels:
            plain = plain_file(submodel.xml)
            made = speedups_in(model.graph(submodel.name)) if plain in model.directory.sizes else []
            if not wanted.issuperset(made):
                kept = [file for file in (plain, *static_files(submodel)) if file in model.directory.sizes]
                ends = (constant.end for file in kept for constant in model.directory.graph(file).constants)
                os.truncate(folder / submodel.bin, max(ends))  # without the constants of those passes
                (folder / plain).replace(folder / submodel.xml)
                yield [speedup.value for speedup in made], submodel.xml


def add_speedups(model: Model, runner: JobRunner) -> list[tuple[Pass, str]]:
    """To the graphs that have none. Return each pass with the file that it changed."""
    with contextlib.suppress(Blocked):
        graph = model.directory.graph
        wanted = [chosen for chosen in wanted_passes(model) if not any(map(speedups_in, map(graph, chosen.files)))]
        edits = speed_up(wanted, model.directory.path, runner, is_ours=False)
        return [(chosen.definition, file) for chosen, file in edits]
    return []
