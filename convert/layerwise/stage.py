"""The two stages of a build that `rotate` and `layerwise` add."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from vlmconvert.core.cache import Part, lock_of, writable_folder
from vlmconvert.core.cache_keys import cache_key
from vlmconvert.core.errors import UsageError
from vlmconvert.core.hashes import sha256_of
from vlmconvert.core.progress import Step
from vlmconvert.core.textfiles import read_json_object, write_json
from vlmconvert.evaluation.agreement import HeldOut
from vlmconvert.evaluation.scorers import ScoredModel
from vlmconvert.modeldir.directory import open_directory
from vlmconvert.modeldir.files import CONFIG, is_weights_or_export
from vlmconvert.modeldir.model import Model
from vlmconvert.modeldir.rotation import ROTATION, ROTATION_KEY
from vlmconvert.runtime.devices import this_cpu
from vlmconvert.runtime.stop_tokens import stated_stop_ids, stop_ids
from vlmconvert.runtime.tokenizer_inspection import inspect_tokenizers
from vlmconvert.samples.sample import Sample

from ..jobs import JobRunner
from ..plan.model import Plan
from ..source.corrections import untied
from ..source.weight_files import tensors_in
from ..weights.merge_job import merge
from . import prompts_job, rotate_job
from .entry import can_go_on, has_ended, held_out_of, mark_ended
from .finished import FinishedWeights
from .fit_job import choose_device, fit
from .installing import install
from .model import Fit

FIT_JOBS = (merge, rotate_job.rotate, prompts_job.encode_prompts, fit)


def refuse_without_device(plan: Plan, runner: JobRunner) -> None:
    """Only torch can tell, so the plan cannot. It is still before the download."""
    if plan.language.may_fit and plan.quality.device == "cuda":
        runner.run(choose_device, plan.quality.device, "Looking for the GPU")


def rotated_source(plan: Plan, source: Path, runner: JobRunner) -> Path:
    """Return a folder like `source`, which holds the rotated checkpoint."""
    folder = runner.folder / "rotated"
    folder.mkdir()
    for path in source.rglob("*"):
        if path.is_file() and not is_weights_or_export(path.name):
            copy = folder / path.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
    family = plan.source.family
    write_json(folder / CONFIG, untied(read_json_object(source / CONFIG), family) | {ROTATION_KEY: ROTATION})
    formats = {part.submodel.name: part.compression.weights for part in plan.submodels}
    runner.run(rotate_job.rotate, rotate_job.Rotate(source, folder, family, formats), rotate_job.STAGE)
    return folder


@dataclass(frozen=True)
class Calibration:
    source: Path
    checkpoint: Path
    """The source, rotated if it is to be."""
    plain: ScoredModel
    """Exported from the checkpoint by the plan, and so with a plainly rounded language model."""
    samples: tuple[Sample, ...]
    answer_tokens: int


@dataclass(frozen=True)
class Fitted:
    folder: Path
    """It holds the language graph alone."""
    held_out: HeldOut | None

    def move_into(self, directory: Path) -> None:
        for path in self.folder.iterdir():
            path.replace(directory / path.name)

    @property
    def note(self) -> str:
        return str(self.held_out or "With one calibration sample, none is left for the comparison with plain rounding.")


def fit_language(plan: Plan, calibration: Calibration, runner: JobRunner) -> Fitted:
    """The work lies in the cache, where a build that was killed finds it. Only the rounded weights stay there."""
    entry = writable_folder(Part.RESUMABLE) / _key(plan, calibration)
    finished = FinishedWeights(entry)
    with FileLock(lock_of(entry)):
        if not can_go_on(entry):
            runner.progress(Step("An earlier fit has a damaged file, so it starts again"))
            shutil.rmtree(entry)
        if not has_ended(entry):
            mark_ended(entry, _fit(plan, calibration, finished, runner))
        shutil.rmtree(entry / "work", ignore_errors=True)
        held_out = held_out_of(entry)

        runner.progress(Step("Writing the rounded weights"))
        xml = plan.language.submodel.xml
        output = runner.new_folder("fitted")
        install(finished, tensors_in(calibration.checkpoint), calibration.plain.folder / xml, output / xml)
    return Fitted(output, held_out)


def _key(plan: Plan, calibration: Calibration) -> str:
    settings = [part.compression.as_recipe() for part in plan.submodels]
    # The prompts are encoded by these, so it does not matter which code exported them.
    encoders = (calibration.plain.folder / part.submodel.bin for part in plan.submodels if part is not plan.language)
    graphs = [sha256_of(path) for path in encoders if path.exists()], [chosen.name for chosen in plan.passes]
    processor = {path.name: sha256_of(path) for path in calibration.plain.processor.iterdir() if path.is_file()}
    prompts = (
        [sample.identity for sample in calibration.samples],
        calibration.answer_tokens,
        plan.target.genai,
        processor,
    )
    return cache_key("fit", FIT_JOBS, plan.source.identity, settings, graphs, prompts, plan.toolchain.pins)


def _fit(plan: Plan, calibration: Calibration, finished: FinishedWeights, runner: JobRunner) -> HeldOut | None:
    work = finished.folder / "work"
    work.mkdir(parents=True, exist_ok=True)
    encoding = prompts_job.EncodePrompts(calibration.plain, calibration.samples, work)
    prompts = runner.run(prompts_job.encode_prompts, encoding, prompts_job.STAGE, plan.toolchain)
    if not prompts:
        raise UsageError("The model takes none of the calibration samples.", "Give samples with one image each.")
    model = Model(open_directory(calibration.plain.folder), plan.target)
    request = Fit(
        family=plan.source.family,
        source=calibration.source,
        checkpoint=calibration.checkpoint,
        prompts=tuple(prompts),
        answer_tokens=calibration.answer_tokens,
        stop_ids=tuple(stated_stop_ids(model) or stop_ids(model, inspect_tokenizers(model))),
        group_size=plan.language.compression.group_size,
        ignored=plan.language.ignored,
        device=plan.quality.device,
        work=work,
        finished=finished,
        cpu_has_bf16=this_cpu().has_bf16,
    )
    return runner.run(fit, request, "Starting torch")
