"""The tuning stage of a build: choose the settings for `weights: auto`, and calibrate."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from vlmconvert.evaluation.agreement import Quality, Trial
from vlmconvert.modeldir.files import is_submodel_file

from ..plan.model import Plan, SubmodelPlan
from .compare import Comparison


@dataclass(frozen=True)
class Tuned:
    plan: Plan
    """With the chosen settings."""
    trials: tuple[Trial, ...] = ()
    calibrated: Path | None = None
    """If any submodel is calibrated: a folder of the variant store that holds the whole model."""


def tune(plan: Plan, comparison: Comparison) -> Tuned:
    """Do nothing for a plan that has no `auto` and no calibrated method."""
    tuned = _search(plan, comparison) if any(part.ladder for part in plan.submodels) else Tuned(plan)
    if any(part.may_calibrate for part in tuned.plan.submodels):
        return replace(tuned, calibrated=_assembled(comparison, tuned.plan.submodels))
    return tuned


def _assembled(comparison: Comparison, parts: Iterable[SubmodelPlan]) -> Path:
    variants = comparison.variants
    folders = {}
    for part in parts:
        activations = comparison.activations if part.compression.is_calibrated else ()
        folders[part.submodel.name] = variants.variant(part, activations)
    return variants.mixed(variants.uncompressed, folders)


def _search(plan: Plan, comparison: Comparison) -> Tuned:
    """The largest submodel chooses first, since it saves most. Those still to choose wait at their best setting."""
    parts = {part.submodel.name: replace(part, compression=part.candidates[-1], ladder=()) for part in plan.submodels}
    scores: dict[tuple[SubmodelPlan, ...], tuple[Quality, int]] = {}
    trials = []
    for searching in sorted((part for part in plan.submodels if part.ladder), key=lambda part: -part.weight_count):
        name = searching.submodel.name
        for compression in searching.ladder:
            parts[name] = replace(parts[name], compression=compression)
            settings = tuple(parts.values())
            if settings not in scores:
                scores[settings] = _score_and_size(comparison, settings, f"Trying {name} in {compression}")
            quality, size = scores[settings]
            trials.append(Trial(name, str(compression), size, quality.top1, quality.kl, not quality.falls_short))
            if not quality.falls_short:
                break
        trials[-1] = replace(trials[-1], kept=True)
    recipe = plan.resolved_recipe | {"submodels": {name: part.as_recipe() for name, part in parts.items()}}
    return Tuned(replace(plan, submodels=tuple(parts.values()), resolved_recipe=recipe), tuple(trials))


def _score_and_size(comparison: Comparison, parts: tuple[SubmodelPlan, ...], stage: str) -> tuple[Quality, int]:
    folder = _assembled(comparison, parts)
    size = sum(path.stat().st_size for path in folder.iterdir() if is_submodel_file(path.name))
    return comparison.score(folder, stage), size
