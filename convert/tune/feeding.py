"""The probes and calibration samples of a build, and how a model is fed them."""

import functools
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from vlmconvert.core.errors import UsageError
from vlmconvert.core.progress import Step
from vlmconvert.evaluation.scorers import ScoredModel
from vlmconvert.families import GENAI_LAYOUT, Size
from vlmconvert.kinds import Runtime
from vlmconvert.modeldir import token_budget
from vlmconvert.modeldir.directory import open_directory
from vlmconvert.modeldir.model import Model
from vlmconvert.runtime.load_options import graph_load
from vlmconvert.runtime.sessions import Load
from vlmconvert.samples.built_in import built_in_calibration, built_in_probes
from vlmconvert.samples.hub_dataset import read_dataset
from vlmconvert.samples.sample import NONE_HELD_OUT, Sample, held_out, seeded_sample

from ..output import repairs
from ..plan.prompt import image_cap
from ..plan.quality import FOR_CALIBRATION, runs_remote_code
from .variants import VariantStore


class Feeding:
    def __init__(self, variants: VariantStore) -> None:
        self._variants = variants
        self._plan = variants.plan
        self.calibration = functools.cache(self._read_calibration)

    @functools.cached_property
    def probes(self) -> list[Sample]:
        return list(self._plan.quality.probes or built_in_probes(self._variants.runner.new_folder("probes")))

    def read_early(self) -> None:
        """Name a bad sample of a Hub data set before the export starts. The plan has read the user's own."""
        quality = self._plan.quality
        if quality.calibration is None or isinstance(quality.calibration, tuple):
            return
        if any(part.may_calibrate for part in self._plan.submodels):
            self.calibration(quality.calibration_samples)
        if self._plan.fit_samples:
            self.calibration(self._plan.fit_samples.count)

    def _read_calibration(self, count: int) -> list[Sample]:
        quality = self._plan.quality
        data = quality.calibration
        runner = self._variants.runner
        if data is None:
            samples = built_in_calibration(runner.new_folder("calibration"), count)
        elif isinstance(data, tuple):
            samples = list(data)
        else:
            runner.progress(Step(f"Reading {data.name}"))
            reading = replace(FOR_CALIBRATION, limit=count + len(self.probes))
            samples = read_dataset(data, reading, lambda note: runner.progress(Step(f"Note: {note}")))
        # Not the first ones, since a training file may be sorted by its kinds of sample.
        if not (samples := seeded_sample(held_out(samples, self.probes), count)):
            raise UsageError(NONE_HELD_OUT, "Name other samples as calibration.data.")
        return samples

    def model(self, folder: Path, graphs: Load | None = None) -> ScoredModel:
        family = graphs.prompter.family if graphs else self._plan.source.family
        return ScoredModel(folder, family, self.processor, trust_remote_code=runs_remote_code(family), graphs=graphs)

    def graph_load(self, folder: Path) -> Load:
        """Where it stands in for optimum-intel, it feeds the graphs as the source does."""
        target = self._plan.target
        if self._plan.source.family.optimum_fault or self._plan.source.carried:
            target = replace(target, runtime=Runtime.OPTIMUM)
        return _with_changes(graph_load(Model(open_directory(folder), target), static=False), self.cap)

    def with_settings(self, model: ScoredModel, changes: dict[str, Any]) -> ScoredModel:
        """With these image settings in place of the cap."""
        imaging = model.family.imaging
        uncapped = token_budget.resolution_settings(imaging, self._plan.source.settings(False)) if imaging else {}
        graphs = model.graphs and _with_changes(model.graphs, uncapped | changes)
        return replace(model, processor=self._processor_with(changes), graphs=graphs)

    @functools.cached_property
    def cap(self) -> dict[str, Any]:
        return image_cap(self._plan.source, self._plan.quality.image_tokens)

    def lower_resolution(self, model: Model) -> str | None:
        """A sentence, if the cap shrinks an image of the probes more than `model` itself does."""
        imaging = model.family.imaging
        if not (self.cap and imaging and imaging.layout):
            return None
        capped = token_budget.with_changes(model.settings, self.cap)
        for probe in self.probes:
            for size in (Size(*image.size) for image in probe.open_images()):
                compared = imaging.layout(capped, size, 0)
                shipped = model.layout(size)
                if compared.rows < shipped.rows:
                    return (
                        f"The comparison ran at a lower resolution than the model ships with: an image of {size} as "
                        f"{compared.pixels}, and not as {shipped.pixels}. quality.image_tokens sets it."
                    )
        return None

    @functools.cached_property
    def processor(self) -> Path:
        return self._processor_with(self.cap)

    def _processor_with(self, changes: dict[str, Any]) -> Path:
        folder = self._variants.runner.new_folder("processor")
        for path in self._variants.source.iterdir():
            if path.is_file() and path.name not in self._plan.source.stored.files and path.suffix != ".safetensors":
                shutil.copyfile(path, folder / path.name)
        if changes:
            repairs.set_image_settings(open_directory(folder), changes)
        return folder


def _with_changes(load: Load, changes: dict[str, Any]) -> Load:
    """`changes` are as the source reads them."""
    assert load.graphs
    settings = load.graphs.settings
    imaging = load.prompter.family.imaging
    if imaging and imaging.turned_grids and settings.has_genai_layout:
        changes = imaging.turned_grids(settings) | {GENAI_LAYOUT: False} | changes
    return replace(load, graphs=replace(load.graphs, settings=token_budget.with_changes(settings, changes)))
