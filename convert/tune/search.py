"""The tuning stage of a build: choose the settings for `weights: auto`, and calibrate with NNCF."""

from dataclasses import dataclass, replace
from pathlib import Path

from vlmconvert.evaluation.agreement import Quality, Trial
from vlmconvert.kinds import FOUR_BITS
from vlmconvert.modeldir.directory import open_directory
from vlmconvert.modeldir.files import is_submodel_file
from vlmconvert.modeldir.model import Model

from ..layerwise.stage import Fitted
from ..plan.compression import Compression, SubmodelPlan
from ..plan.model import Plan
from ..plan.unplanned import unplanned_in
from .compare import Comparison
from .fitting import fit


@dataclass(frozen=True)
class Tuned:
    plan: Plan
    """With the chosen settings."""
    trials: tuple[Trial, ...] = ()
    calibrated: Path | None = None
    """If NNCF calibrates any submodel: a folder of the variant store that holds the whole model, but for `fitted`."""
    fitted: Fitted | None = None
    """The language model, if the search has already rounded it layer by layer."""


def tune(plan: Plan, comparison: Comparison) -> Tuned:
    """Change nothing in a plan that has no `auto` and none of NNCF's calibrated methods."""
    comparison.feeding.read_early()
    tuned = _Search(plan, comparison).run() if any(part.ladder for part in plan.submodels) else Tuned(plan)
    if any(part.may_calibrate for part in tuned.plan.submodels):
        return replace(tuned, calibrated=_assembled(comparison, tuned.plan))
    return tuned


def _assembled(comparison: Comparison, plan: Plan) -> Path:
    variants = comparison.variants.in_basis(plan.language.compression.rotate)
    folders = {}
    for part in (*plan.submodels, *unplanned_in(variants.uncompressed, plan.submodels)):
        activations = comparison.activations(variants) if part.compression.is_calibrated else ()
        folders[part.submodel] = variants.variant(part, activations)
    return variants.mixed(variants.uncompressed, folders)


class _Search:
    def __init__(self, plan: Plan, comparison: Comparison) -> None:
        self._plan = plan
        self._comparison = comparison
        self._fits: dict[Compression, Fitted] = {}
        self._scores: dict[tuple[SubmodelPlan, ...], tuple[Quality, int]] = {}

    def run(self) -> Tuned:
        """The largest submodel chooses first, since it saves most. Those still to choose wait at their best setting."""
        plan = self._plan
        parts = {
            part.submodel.name: replace(part, compression=part.candidates[-1], ladder=()) for part in plan.submodels
        }
        trials = []
        for searching in sorted((part for part in plan.submodels if part.ladder), key=lambda part: -part.weight_count):
            name = searching.submodel.name
            for compression in searching.ladder:
                parts[name] = replace(parts[name], compression=compression)
                trials.append(self._trial(parts, name))
                if trials[-1].meets_floor:
                    break
            kept = len(trials) - 1
            if searching.may_round_output and compression.weights in FOUR_BITS and not compression.layerwise:
                smaller = parts | {name: replace(parts[name], compression=replace(compression, all_layers=True))}
                trials.append(self._trial(smaller, name))
                if trials[-1].meets_floor:
                    parts = smaller
                    kept += 1
            trials[kept] = replace(trials[kept], kept=True)
        recipe = plan.resolved_recipe | {"submodels": {name: part.as_recipe() for name, part in parts.items()}}
        chosen = replace(plan, submodels=tuple(parts.values()), resolved_recipe=recipe)
        return Tuned(chosen, tuple(trials), fitted=self._fits.get(chosen.language.compression))

    def _trial(self, parts: dict[str, SubmodelPlan], name: str) -> Trial:
        compression = parts[name].compression
        settings = tuple(parts.values())
        if settings not in self._scores:
            plan = replace(self._plan, submodels=settings)
            self._scores[settings] = self._score_and_size(plan, f"Trying {name} in {compression}")
        quality, size = self._scores[settings]
        score = quality.task.score if quality.task else None
        return Trial(name, str(compression), size, quality.top1, quality.kl, not quality.falls_short, score=score)

    def _score_and_size(self, plan: Plan, stage: str) -> tuple[Quality, int]:
        folder = _assembled(self._comparison, plan)
        language = plan.language
        if language.compression.layerwise:
            if language.compression not in self._fits:
                self._fits[language.compression] = fit(plan, self._comparison, folder)
            folder = self._comparison.variants.mixed(
                folder, {language.submodel: self._fits[language.compression].folder}
            )
        size = sum(path.stat().st_size for path in folder.iterdir() if is_submodel_file(path.name))
        quality = self._comparison.score(folder, stage)
        if plan.quality.floors.min_score is not None and not quality.falls_short:
            quality = self._comparison.with_task(Model(open_directory(folder), plan.target), quality)
        return quality, size
