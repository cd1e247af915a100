"""Write a plan's submodels and the exporter's small files, with whichever engine can."""

import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path

from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.hashes import FileRecord
from vlmconvert.core.progress import Step
from vlmconvert.kinds import Engine

from ..jobs import JobRunner
from ..plan.model import Plan
from ..plan.needs import estimate_needs, refuse_without_disk, refuse_without_memory
from ..skeleton.model import Unstreamable
from ..skeleton.reader import WeightReader
from ..source.formats import NAME_THE_ORIGINAL
from ..source.weight_files import tensors_in
from ..weights.model import Weights
from . import weightless as stream
from . import whole as optimum


@dataclass(frozen=True)
class Exported:
    engine: Engine
    """The one that did the work."""
    hashes: dict[str, FileRecord] = field(default_factory=dict)
    """Of the files that were hashed as they were written."""
    notes: tuple[str, ...] = ()


def export(plan: Plan, weights: Weights, folder: Path, runner: JobRunner) -> Exported:
    source = weights.folder
    if plan.engine == Engine.OPTIMUM:
        optimum.export(plan, source, folder, runner)
        return Exported(Engine.OPTIMUM)
    reader = weights.reader or WeightReader(source, {one.name: one for one in tensors_in(source)})
    try:
        return Exported(Engine.STREAM, stream.export(plan, source, reader, folder, runner))
    except Unstreamable as reason:
        return _fall_back(plan, reason, weights, folder, runner)


def _fall_back(plan: Plan, reason: Unstreamable, weights: Weights, folder: Path, runner: JobRunner) -> Exported:
    refusal = f"The weights cannot be streamed, because {reason}."
    if weights.write_out is None:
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
    weights.write_out()
    optimum.export(plan, weights.folder, folder, runner)
    return Exported(Engine.OPTIMUM, notes=(note,))
