"""`evaluate`: score and time model directories on the user's samples."""

import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from vlmconvert.api.against import ask_source, plan_source
from vlmconvert.api.run import checked_load, refuse_wrong_answers, settings_explained
from vlmconvert.core.cache import Part, cache_folder
from vlmconvert.core.cache_keys import cache_key
from vlmconvert.core.errors import UsageError, VlmconvertError
from vlmconvert.core.pages import refuse_page
from vlmconvert.core.paths import exists, stamp_of, user_path
from vlmconvert.core.progress import Progress, Step, silent
from vlmconvert.core.wording import listed
from vlmconvert.evaluation import remarks
from vlmconvert.evaluation.answering import Answering, Answers
from vlmconvert.evaluation.metrics import Function, choose_metric
from vlmconvert.evaluation.page import write_evaluation_page
from vlmconvert.evaluation.results import Evaluation, Result, compared, scored
from vlmconvert.families import Role, family_of
from vlmconvert.modeldir.directory import open_directory
from vlmconvert.modeldir.files import GENERATION, is_model_file, is_submodel_file
from vlmconvert.modeldir.model import Model, model_for
from vlmconvert.runtime.devices import machine_text
from vlmconvert.runtime.questions import refuse_placeholders
from vlmconvert.runtime.sessions import Load
from vlmconvert.samples.own_files import read_samples
from vlmconvert.samples.sample import Sample

ANSWER_TOKENS = 64
MOST_ANSWER_TOKENS = 4096


@dataclass(frozen=True)
class _Entrant:
    name: str
    model: Model
    load: Load | VlmconvertError
    """An error if its files are faulty."""


def evaluate(
    directories: str | Path | Iterable[str | Path],
    probes: str | Path,
    *,
    metric: str | Function | None = None,
    tolerance: str | float | None = None,
    against: str | Path | None = None,
    device: str | None = None,
    runtime: str | None = None,
    static: bool = False,
    max_new_tokens: int = ANSWER_TOKENS,
    page: str | Path | None = None,
    force: bool = False,
    trust_remote_code: bool = False,
    progress: Progress = silent,
) -> Evaluation:
    """Let each directory answer the samples in its runtime. One that fails has an `error` in its result.

    `metric` is contains, exact, anls, number, `FILE.py:FUNCTION`, or a function that takes the answer and the list of
    accepted ones and returns 0 to 1. `against` is the source or its recipe. `page` is where to write an HTML page.
    """
    names = [directories] if isinstance(directories, str | os.PathLike) else list(directories)
    if not names:
        raise UsageError("No directory is named.", "Name at least one.")
    if not 1 <= max_new_tokens <= MOST_ANSWER_TOKENS:
        raise UsageError(f"An answer may take {max_new_tokens:,} tokens.", f"Give 1 to {MOST_ANSWER_TOKENS:,}.")
    if page is not None:
        refuse_page(user_path(page), force=force)
    chosen = choose_metric(metric, tolerance)
    if against is not None and not _is_openvino(against) and exists(user_path(probes)) and user_path(probes).is_fifo():
        raise UsageError(f"{probes} is a pipe, and --against reads the samples twice.", "Save the table to a file.")
    notes: list[str] = []
    samples = read_samples(user_path(probes), notes.append)
    for note in notes:
        progress(Step(f"Note: {note}"))
    chosen.refuse_unfit(samples)
    has_answers = any(sample.answers for sample in samples)
    if not has_answers and (metric or tolerance):
        raise UsageError(
            f"No sample of {probes} has an answer to score by.", "Add a column `answer`, or leave the metric out."
        )

    def enter(name: str | Path) -> _Entrant:
        model = model_for(open_directory(name, with_weights=True, progress=progress), device=device, runtime=runtime)
        return _Entrant(str(name), model, _load(model, samples, static=static, trust_remote_code=trust_remote_code))

    is_directory = against is not None and _is_openvino(against)
    entrants = [enter(name) for name in ([against, *names] if against and is_directory else names)]
    runnable = [entrant.model for entrant in entrants if isinstance(entrant.load, Load)]
    plan = None
    if against is not None and not is_directory and runnable:
        with settings_explained(runnable[0]):
            plan = plan_source(
                runnable[0], against, user_path(probes), max_new_tokens, trust_remote_code=trust_remote_code
            )

    entrants = _on_equal_terms(entrants, notes, has_checkpoint=plan is not None)
    machine = machine_text(*(entrant.load.hardware_word for entrant in entrants if isinstance(entrant.load, Load)))
    journals = [_journal(entrant, max_new_tokens, machine) for entrant in entrants]
    rows = []
    for entrant, journal in zip(entrants, journals, strict=True):
        result, answers = _ask(entrant, samples, max_new_tokens, journal, progress)
        rows.append(scored(result, answers, samples, chosen) if answers else result)
        if answers and isinstance(entrant.load, Load):
            notes += remarks.on_run(entrant.name, entrant.load, answers)
    if plan:
        rows.insert(0, scored(*ask_source(plan, str(against), progress), samples, chosen))
    for row in rows:
        notes += remarks.on_answers(row)
    for model in runnable:
        try:
            refuse_wrong_answers(model)
        except VlmconvertError as fault:
            notes.append(f"{model.directory.name} has a fault that lowers its score. {fault.message} {fault.fix}")
    notes += remarks.on_images(runnable, has_source=plan is not None)
    notes += remarks.on_samples(samples)

    baseline = next((row for row in rows if not row.error), None)
    rows = [compared(row, baseline) if baseline else row for row in rows]
    source = rows.pop(0) if plan or is_directory else None
    name = str(chosen) if has_answers else None
    evaluation = Evaluation(tuple(rows), source, baseline.directory if baseline else None, name, machine, tuple(notes))
    if page is not None:
        refuse_page(user_path(page), force=force)
        write_evaluation_page(user_path(page), evaluation, samples, user_path(probes).name)
    if evaluation.ok:  # so the next run measures anew
        for journal in journals:
            shutil.rmtree(journal, ignore_errors=True)
    return evaluation


def _is_openvino(source: str | Path) -> bool:
    return exists(user_path(source) / family_of("").submodel(Role.LANGUAGE).xml)


def _load(model: Model, samples: list[Sample], *, static: bool, trust_remote_code: bool) -> Load | VlmconvertError:
    try:
        load = checked_load(model, static=static, trust_remote_code=trust_remote_code)
    except UsageError:
        raise
    except VlmconvertError as error:
        return error
    for sample in samples:
        refuse_placeholders(model, sample.prompt, f"The prompt of {sample.name}")
    return load


def _on_equal_terms(entrants: list[_Entrant], notes: list[str], *, has_checkpoint: bool) -> list[_Entrant]:
    """Each runtime applies a penalty in a way of its own, so it stays only if all models would apply it alike."""
    ways = [
        (entrant.load.runtime_name, entrant.load.device, entrant.model.steering)
        for entrant in entrants
        if isinstance(entrant.load, Load)
    ]
    keys = sorted({key for _, _, steering in ways for key in steering})
    if not keys or (not has_checkpoint and all(way == ways[0] for way in ways)):
        return entrants
    notes.append(
        f"All models answered without the {listed(keys)} of {GENERATION}, so that they generate alike. "
        "To score a directory as it ships, evaluate it alone."
    )
    return [
        replace(entrant, load=replace(entrant.load, is_steered=False)) if isinstance(entrant.load, Load) else entrant
        for entrant in entrants
    ]


def _journal(entrant: _Entrant, max_new_tokens: int, machine: str) -> Path:
    directory = entrant.model.directory
    stamps = [stamp_of(directory.path / file) for file in sorted(directory.sizes) if is_model_file(file)]
    load = entrant.load
    way = [load.runtime_name, load.device_text, load.is_steered] if isinstance(load, Load) else []
    settings = entrant.name, repr(entrant.model.target), way, max_new_tokens, machine
    return cache_folder(Part.RESUMABLE) / cache_key("answers", [Answering], stamps, settings)


def _ask(
    entrant: _Entrant, samples: list[Sample], max_new_tokens: int, journal: Path, progress: Progress
) -> tuple[Result, Answers | None]:
    load = entrant.load
    size = sum(size for file, size in entrant.model.directory.sizes.items() if is_submodel_file(file))
    result = Result(entrant.name, size=size)
    if isinstance(load, VlmconvertError):
        return replace(result, error=f"{load.message} {load.fix}"), None
    result = replace(result, runtime=load.runtime_name, device=load.device_text)
    answering = Answering(entrant.model, load, samples, max_new_tokens, journal, f"Asking {entrant.name}", progress)
    try:
        with settings_explained(entrant.model):
            return result, answering.run()
    except VlmconvertError as error:
        return replace(result, error=f"{error.message} {error.fix}"), None
