"""Run the passes for speed on a finished directory. Each graph that they change is also kept as it was."""

from collections.abc import Iterable
from pathlib import Path

from vlmconvert.modeldir.files import plain_file, weights_file

from ..jobs import JobRunner
from .edit_job import Edit, edit_finished
from .model import ChosenPass


def speed_up(passes: Iterable[ChosenPass], folder: Path, runner: JobRunner) -> list[tuple[ChosenPass, str]]:
    """Return each pass with the file that it changed."""
    speedups = [chosen for chosen in passes if chosen.definition.is_speedup]
    edits = []
    for file in dict.fromkeys(file for chosen in speedups for file in chosen.files):
        own = tuple(chosen for chosen in speedups if file in chosen.files)
        plain = (folder / file).read_bytes()
        request = Edit(folder / file, own, runner.new_folder("edited"), folder / weights_file(file))
        applied = runner.run(edit_finished, request, f"Running the passes for speed on {file}")
        if applied:
            (folder / plain_file(file)).write_bytes(plain)
        edits += [(chosen, file) for chosen in own if chosen.name in applied]
    return edits
