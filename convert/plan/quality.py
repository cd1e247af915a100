"""Plan the comparison with the source and the calibration, and refuse bad samples before any download."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from vlmconvert.core.errors import UsageError
from vlmconvert.core.hub_names import parse_dataset_name
from vlmconvert.core.paths import exists, refuse_link_loop
from vlmconvert.core.repository import Repository
from vlmconvert.core.wording import counted, listed
from vlmconvert.evaluation.agreement import Floors
from vlmconvert.evaluation.metrics import JSON, Metric, choose_metric, usual_metric
from vlmconvert.families import Family, Size, UnusableValue
from vlmconvert.modeldir.prompts import reserved_in
from vlmconvert.samples.hub_dataset import data_files
from vlmconvert.samples.own_files import read_samples
from vlmconvert.samples.sample import NONE_HELD_OUT, Sample, facts_of, held_out, room_for_answers
from vlmconvert.samples.tables import Reading

from ..recipe.model import CalibrationSettings, Recipe
from ..source.inspecting import NEEDS_CONSENT
from ..source.model import Source
from .layerwise_samples import LAYERWISE_SAMPLES
from .verdicts import Verdicts

CALIBRATION_SAMPLES = 32
_SPARE_SAMPLES = 32
"""In place of those that cannot be used."""
FOR_CALIBRATION = Reading(with_answers=False, splits=("train",))
_MOST_PROBES = 2000
_MOST_ANSWER_TOKENS = 4096


@dataclass(frozen=True)
class QualityPlan:
    floors: Floors
    metric: Metric
    probes: tuple[Sample, ...] | None
    """None for the built-in ones."""
    answer_tokens: int
    image_tokens: int
    calibration: tuple[Sample, ...] | Repository | None
    calibration_samples: int
    device: str
    """Where layerwise rounding computes."""
    local: dict[str, Path]
    """By the recipe's key."""

    @property
    def own_samples(self) -> tuple[Sample, ...]:
        return *(self.probes or ()), *(self.calibration if isinstance(self.calibration, tuple) else ())

    def resolved(self, recipe: dict[str, Any]) -> dict[str, Any]:
        """Without local paths, and with a data set's commit."""
        for section, _, name in (key.partition(".") for key in self.local):
            recipe[section].pop(name)
        if self.calibration and not isinstance(self.calibration, tuple):
            recipe["calibration"] |= {"data": self.calibration.name, "revision": self.calibration.commit}
        return recipe


def plan_quality(
    source: Source, verdicts: Verdicts, searching: list[str], *, compares: bool, calibrates: bool
) -> QualityPlan:
    """`searching` are the submodels with `weights: auto`."""
    recipe = verdicts.recipe
    family = source.family
    roots = filter(None, (recipe.quality.image_root, recipe.calibration.image_root))
    local = {root.key: root.path for root in roots}
    floors = Floors(recipe.quality.min_top1, recipe.quality.max_kl, recipe.quality.min_score)
    if searching:
        key = f"submodels.{searching[0]}.weights"
        if not floors:
            verdicts.refuse(key, "weights: auto needs a quality floor.", "Add one, such as `quality: {min_top1: 0.9}`.")
        elif not compares:
            verdicts.refuse(key, "weights: auto needs the comparison with the source.", "Leave --checks out.")
    if floors and not compares:
        verdicts.note("The quality floors are not checked.")
    if (compares or calibrates) and runs_remote_code(family) and not recipe.source.trust_remote_code:
        message = f"Comparing or calibrating {family.title} runs the Python code that comes with it."
        verdicts.refuse("source.trust_remote_code", message, NEEDS_CONSENT, solved_by="source.trust_remote_code")

    def own(key: str, reading: Reading) -> tuple[Sample, ...] | None:
        try:
            samples = read_samples(local[key], verdicts.note, reading)
        except UsageError as error:
            verdicts.refuse(key, error.message, error.fix)
            return None
        for sample in samples:
            if marker := reserved_in("\n".join((sample.prompt, *sample.context.texts)), family):
                message = f"The prompt of {sample.name} holds {marker}, which the model reads as the place of an image."
                verdicts.refuse(key, message, "Remove it. vlmconvert places each image by itself.")
        unfit = _unfit_images(source, samples)
        for reason in dict.fromkeys(unfit.values()):
            names = listed(path.name for path in unfit if unfit[path] == reason)
            verdicts.note(f"{key}: {family.title} refuses {names}, because {reason}. Such a sample is left out.")
        if key == "calibration.data":  # a probe stays, so that the report counts it as left out
            samples = [sample for sample in samples if unfit.keys().isdisjoint(sample.images)]
            if not samples:
                verdicts.refuse(key, f"{family.title} takes none of the samples.", "Pad or crop their images.")
        return tuple(samples)

    probes = None
    if recipe.quality.probes:
        local["quality.probes"] = recipe.quality.probes.path
        reading = Reading(
            takes_objects=recipe.quality.metric == JSON, most=_MOST_PROBES, image_root=local.get("quality.image_root")
        )
        probes = own("quality.probes", reading) if compares or calibrates else None

    calibration: tuple[Sample, ...] | Repository | None = None
    if data := recipe.calibration.data:
        path = data.path
        refuse_link_loop(path)
        named = parse_dataset_name(data.text)
        if exists(path) or named is None or ("//" not in data.text and exists(path.parent)):
            local["calibration.data"] = path
            wanted = (recipe.calibration.samples or LAYERWISE_SAMPLES) + len(probes or ()) + _SPARE_SAMPLES
            reading = replace(FOR_CALIBRATION, limit=wanted, image_root=local.get("calibration.image_root"))
            calibration = _apart(own("calibration.data", reading), probes, verdicts) if calibrates else None
        elif calibrates:
            from vlmconvert.core.hub import open_dataset  # only a Hub data set pays for this import

            calibration = open_dataset(named[0], data.revision or named[1])
            data_files(calibration, FOR_CALIBRATION.splits)
    if recipe.calibration != CalibrationSettings() and not calibrates:
        verdicts.note("calibration has no effect without layerwise, awq, scale_estimation, gptq or sensitivity.")
    return QualityPlan(
        floors=floors,
        metric=_metric(probes, verdicts) if compares else Metric(),
        probes=probes,
        answer_tokens=_answer_tokens(recipe, probes or ()),
        image_tokens=recipe.quality.image_tokens,
        calibration=calibration,
        calibration_samples=recipe.calibration.samples or CALIBRATION_SAMPLES,
        device=recipe.calibration.device,
        local=local,
    )


def _answer_tokens(recipe: Recipe, probes: tuple[Sample, ...]) -> int:
    """Unless stated, enough for the longest accepted answer."""
    if "answer_tokens" in recipe.data.get("quality", {}):
        return recipe.quality.answer_tokens
    return min(_MOST_ANSWER_TOKENS, max(recipe.quality.answer_tokens, room_for_answers(probes)))


def _unfit_images(source: Source, samples: list[Sample]) -> dict[Path, str]:
    """The images that the family's processor refuses, each with the reason."""
    imaging = source.family.imaging
    if imaging is None or imaging.layout is None:
        return {}
    settings = source.settings(False)
    unfit = {}
    for path in dict.fromkeys(path for sample in samples for path in sample.images):
        try:
            imaging.layout(settings, Size(*facts_of(path).size), 0)
        except ValueError as reason:
            unfit[path] = str(reason)
        except UnusableValue:  # a fault of the settings, which other checks report
            return {}
    return unfit


def _metric(probes: tuple[Sample, ...] | None, verdicts: Verdicts) -> Metric:
    quality = verdicts.recipe.quality
    scoring = {"min_score": quality.min_score, "metric": quality.metric, "tolerance": quality.tolerance}
    stated = [f"quality.{key}" for key, value in scoring.items() if value is not None]
    is_refused = probes is None and quality.probes
    if stated and not is_refused and not any(probe.answers for probe in probes or ()):
        fix = "Name a table with the columns image, prompt and answer as quality.probes."
        verdicts.refuse(stated[0], f"{stated[0]} needs probes that have answers.", fix)
    try:
        metric = choose_metric(quality.metric or usual_metric(probes or (), quality.tolerance), quality.tolerance)
        metric.refuse_unfit(probes or ())
        metric = metric.fitted_to(probes or ())
    except UsageError as error:
        verdicts.refuse(stated[-1] if stated else "quality.probes", error.message, error.fix)
        return Metric()
    return metric


def runs_remote_code(family: Family) -> bool:
    """Where we can drive the graphs ourselves, a comparison needs none."""
    return family.remote_code and family.encoder is None


def _apart(
    samples: tuple[Sample, ...] | None, probes: tuple[Sample, ...] | None, verdicts: Verdicts
) -> tuple[Sample, ...] | None:
    if not samples or not probes:
        return samples
    kept = tuple(held_out(list(samples), list(probes)))
    if not kept:
        verdicts.refuse("calibration.data", NONE_HELD_OUT, "Split the images into two folders.")
    elif len(kept) < len(samples):
        verdicts.note(f"Calibration leaves out {counted(len(samples) - len(kept), 'sample')} that the probes also use.")
    return kept
