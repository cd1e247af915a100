"""Write a plan's submodels and the exporter's small files, with whichever engine can."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.hashes import FileRecord
from vlmconvert.core.progress import Step
from vlmconvert.kinds import Engine

from ..compress.reader import WeightReader
from ..compress.skeleton import Unstreamable
from ..jobs import JobRunner
from ..plan.model import Plan
from ..plan.needs import estimate_needs, refuse_without_disk, refuse_without_memory
from ..source.formats import NAME_THE_ORIGINAL
from ..source.weight_files import tensors_in
from . import optimum, stream


@dataclass(frozen=True)
class Exported:
    engine: Engine
    """The one that did the work."""
    hashes: dict[str, FileRecord] = field(default_factory=dict)
    """Of the files that were hashed as they were written."""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Pending:
    """Weights that the stream engine can read, though they are not in the source folder yet."""

    reader: WeightReader
    complete: Callable[[], None] | None
    """Returns when they are. None where only the stream engine can keep their values."""


def export(plan: Plan, source: Path, folder: Path, runner: JobRunner, pending: Pending | None = None) -> Exported:
    if plan.engine == Engine.OPTIMUM:
        optimum.export(plan, source, folder, runner)
        return Exported(Engine.OPTIMUM)
    weights = pending.reader if pending else WeightReader(source, {one.name: one for one in tensors_in(source)})
    try:
        return Exported(Engine.STREAM, stream.export(plan, source, weights, folder, runner))
    except Unstreamable as reason:
        return _fall_back(plan, reason, source, folder, runner, pending)


def _fall_back(
    plan: Plan, reason: Unstreamable, source: Path, folder: Path, runner: JobRunner, pending: Pending | None
) -> Exported:
    refusal = f"The weights cannot be streamed, because {reason}."
    if pending and not pending.complete:
        raise VlmconvertError(refusal, NAME_THE_ORIGINAL) from reason
    if not plan.may_fall_back:
        raise VlmconvertError(refusal, "Leave --engine out.") from reason
    note = f"The optimum engine was used, because {reason}."
    runner.progress(Step(note))
    shutil.rmtree(folder)
    folder.mkdir()
    plan = replace(plan, needs=estimate_needs(plan.source, plan.submodels, plan.checks, Engine.OPTIMUM))
    refuse_without_memory(plan.needs, str(reason))
    refuse_without_disk(plan, folder)
    if pending and pending.complete:
        pending.complete()
    optimum.export(plan, source, folder, runner)
    return Exported(Engine.OPTIMUM, notes=(note,))
