"""Export with calibrated methods, and find the settings for `weights: auto`."""

import functools
import shutil
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from vlmconvert.core.hashes import FileRecord
from vlmconvert.evaluation.agreement import Quality, Trial

from ..engines.select import export
from ..plan.model import Plan, SubmodelPlan
from .compare import Comparison


def export_recovering(comparison: Comparison, model: Path, notes: list[str]) -> tuple[Plan, dict[str, FileRecord]]:
    """As `export`, with the chosen settings in the plan that it returns."""
    plan, variants = _with_choices(comparison), comparison.variants
    if not any(part.may_calibrate for part in plan.submodels):
        return export(plan, variants.source, model, variants.runner, notes)
    for path in _assembled(comparison, plan.submodels).iterdir():
        shutil.copyfile(path, model / path.name)
    notes += variants.notes
    return replace(plan, engine=variants.engine), {}


def _assembled(comparison: Comparison, parts: Iterable[SubmodelPlan]) -> Path:
    variants = comparison.variants
    folders = {
        part.submodel.name: variants.variant(part, comparison.activations if part.compression.is_calibrated else ())
        for part in parts
    }
    return variants.mixed(variants.uncompressed, folders)


def _with_choices(comparison: Comparison) -> Plan:
    """The largest submodel chooses first, since it saves most. Those still to choose wait at their best setting."""
    plan = comparison.plan
    parts = {p.submodel.name: replace(p, compression=p.candidates[-1], ladder=()) for p in plan.submodels}

    @functools.cache
    def measured(settings: tuple[SubmodelPlan, ...]) -> tuple[Quality, int]:
        folder = _assembled(comparison, settings)
        size = sum(path.stat().st_size for path in folder.glob("openvino_*_model.*"))
        return comparison.score(folder, f"Trying {name} in {compression}"), size

    searching = sorted((part for part in plan.submodels if part.ladder), key=lambda part: -part.weight_count)
    for name, ladder in ((part.submodel.name, part.ladder) for part in searching):
        for compression in ladder:
            parts[name] = replace(parts[name], compression=compression)
            quality, size = measured(tuple(parts.values()))
            meets = not quality.falls_short
            comparison.trials.append(Trial(name, str(compression), size, quality.top1, quality.kl, meets))
            if meets:
                break
        comparison.trials[-1] = replace(comparison.trials[-1], kept=True)
    recipe = plan.resolved_recipe | {"submodels": {name: part.as_recipe() for name, part in parts.items()}}
    return replace(plan, submodels=tuple(parts.values()), resolved_recipe=recipe)
