"""Run the passes for speed on a finished directory. Each graph that they change is also kept as it was."""

import hashlib
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from vlmconvert.core import cache_entries
from vlmconvert.core.cache_keys import cache_key
from vlmconvert.core.hashes import sha256_of
from vlmconvert.core.repository import read_range
from vlmconvert.modeldir.files import plain_file, weights_file

from ..jobs import JobRunner
from ..skeleton.model import Skeleton
from .edit_job import Edit, edit_finished
from .model import ChosenPass

_APPENDED = "appended.bin"
_LARGEST_SETTING = 1024
"""In bytes. A pass reads or adds no larger constant."""


def speed_up(
    passes: Iterable[ChosenPass], folder: Path, runner: JobRunner, *, is_ours: bool = True
) -> list[tuple[ChosenPass, str]]:
    """Return each pass with the file that it changed. `is_ours` if this build has written the graphs."""
    speedups = [chosen for chosen in passes if chosen.definition.is_speedup]
    edits = []
    for file in dict.fromkeys(file for chosen in speedups for file in chosen.files):
        own = tuple(chosen for chosen in speedups if file in chosen.files)
        plain = (folder / file).read_bytes()
        request = Edit(folder / file, own, runner.new_folder("edited"), folder / weights_file(file))
        applied = _edit_or_recall(request, runner) if is_ours else _edit(request, runner)
        if applied:
            (folder / plain_file(file)).write_bytes(plain)
        edits += [(chosen, file) for chosen in own if chosen.name in applied]
    return edits


def _edit(request: Edit, runner: JobRunner) -> list[str]:
    return runner.run(edit_finished, request, f"Running the passes for speed on {request.xml.name}")


def _edit_or_recall(request: Edit, runner: JobRunner) -> list[str]:
    """A fine-tune has its base's graph, and so gets the same edit. Equal constants share an offset in our graphs."""
    assert request.bin
    size = request.bin.stat().st_size
    small = (slot for slot in Skeleton(request.xml, {}).slots() if slot.size <= _LARGEST_SETTING)
    values = b"".join(read_range(request.bin, *place) for place in sorted({(s.offset, s.size) for s in small}))
    jobs: list[Callable[..., object]] = [
        speed_up,
        edit_finished,
        *(chosen.definition.edit for chosen in request.passes),
    ]
    settings = [(chosen.name, chosen.settings) for chosen in request.passes]
    key = cache_key("speedups", jobs, sha256_of(request.xml), size, hashlib.sha256(values).hexdigest(), settings)
    kept = runner.new_folder("kept")
    if (known := cache_entries.recall(key)) and cache_entries.restore(key, kept):
        with request.bin.open("ab") as end:
            end.write((kept / _APPENDED).read_bytes())
        shutil.copyfile(kept / request.xml.name, request.xml)
        return list(known["applied"])
    applied = _edit(request, runner)
    (kept / _APPENDED).write_bytes(read_range(request.bin, size, request.bin.stat().st_size - size))
    files = [request.xml, kept / _APPENDED]
    cache_entries.store(key, f"{request.xml.name} after its passes for speed", files, {"applied": applied})
    return applied
