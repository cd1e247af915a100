"""Apply the passes that a finished directory lacks, for `fix`."""

import contextlib
from collections.abc import Iterator

from vlmconvert.families import UnusableValue
from vlmconvert.modeldir.directory import Blocked
from vlmconvert.modeldir.model import Model
from vlmconvert.modeldir.static_set import static_files

from ..jobs import JobFailed, JobRunner
from . import passes_for
from .edit_job import Edit, edit_finished
from .model import ChosenPass, Pass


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
            passes = tuple(chosen for chosen in wanted if submodel.xml in chosen.files)
            files = submodel.xml, *static_files(submodel)
            for file in (file for file in files if passes and file in model.directory.sizes):
                request = Edit(folder / file, passes, runner.new_folder("edited"), folder / submodel.bin)
                applied = runner.run(edit_finished, request, f"Running the passes of {file}")
                yield from ((chosen.definition, file) for chosen in passes if chosen.name in applied)
