"""`evaluate`: score and time model directories on the user's samples."""

import os
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from vlmconvert.api.against import ask_source, plan_source
from vlmconvert.api.probes import Probes, read_probes, title_of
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
from vlmconvert.evaluation.gate import Earlier, Gate, read_baseline
from vlmconvert.evaluation.metrics import JSON, Function, choose_metric, usual_metric
from vlmconvert.evaluation.page import write_evaluation_page
from vlmconvert.evaluation.results import Evaluation, Result, compared, scored
from vlmconvert.evaluation.server import Server, is_server, refuse_unusable_server
from vlmconvert.families import Role, family_of
from vlmconvert.modeldir.directory import open_directory
from vlmconvert.modeldir.files import GENERATION, is_model_file, is_submodel_file
from vlmconvert.modeldir.model import Model, model_for
from vlmconvert.runtime.defaults import MAX_NEW_TOKENS
from vlmconvert.runtime.devices import machine_text
from vlmconvert.runtime.json_schema import Schema, read_schema
from vlmconvert.runtime.questions import refuse_placeholders
from vlmconvert.runtime.sessions import Load
from vlmconvert.samples.sample import Sample, room_for_answers
from vlmconvert.samples.tables import Reading

ANSWER_TOKENS = 64
MOST_ANSWER_TOKENS = 16384


@dataclass(frozen=True)
class _Entrant:
    name: str
    model: Model
    load: Load | VlmconvertError
    """An error if its files are faulty."""


def evaluate(
    directories: str | Path | Iterable[str | Path],
    probes: Probes,
    *,
    metric: str | Function | None = None,
    tolerance: str | float | None = None,
    against: str | Path | None = None,
    device: str | None = None,
    runtime: str | None = None,
    static: bool = False,
    max_new_tokens: int | None = None,
    prompt: str | None = None,
    json_schema: Schema | None = None,
    limit: int | None = None,
    image_root: str | Path | None = None,
    model: str | None = None,
    min_score: float | None = None,
    baseline: str | Path | None = None,
    max_drop: float | None = None,
    page: str | Path | None = None,
    force: bool = False,
    trust_remote_code: bool = False,
    progress: Progress = silent,
) -> Evaluation:
    """Let each directory or server answer the samples. One that fails has an `error` in its result.

    `probes` is a file, a folder, a Hub id or rows. `metric` is a name, `FILE.py:FUNCTION`, or a function that takes the
    answer and the list of accepted ones and returns 0 to 1. `against` is the source or its recipe, `model` a server's
    name for its model, and `baseline` the JSON of an earlier evaluation. `page` is where to write an HTML page.
    """
    names = [directories] if isinstance(directories, str | os.PathLike) else list(directories)
    _refuse_bad_options(names, against, max_new_tokens, model)
    if page is not None:
        refuse_page(user_path(page), force=force)
    schema = read_schema(json_schema)
    chosen = choose_metric(metric, tolerance)
    notes: list[str] = []
    has_fields = bool(schema or prompt)
    root = user_path(image_root) if image_root else None
    reading = Reading(prompt=prompt, takes_objects=has_fields or chosen.name == JSON, image_root=root, limit=limit)
    samples = read_probes(probes, reading, notes.append)
    for note in notes:
        progress(Step(f"Note: {note}"))
    if metric is None:
        chosen = choose_metric(usual_metric(samples, tolerance, has_fields=has_fields), tolerance)
    chosen.refuse_unfit(samples)
    chosen = chosen.fitted_to(samples)
    has_answers = any(sample.answers for sample in samples)
    if not has_answers and any(each is not None for each in (metric, tolerance, min_score, baseline, max_drop)):
        fix = "Add a column `answer`, or leave the metric and the gates out."
        raise UsageError(f"No sample of {title_of(probes)} has an answer to score by.", fix)
    earlier = read_baseline(user_path(baseline), list(map(str, names)), samples, str(chosen)) if baseline else None
    gate = _gate(min_score, max_drop, earlier, has_source=against is not None)
    tokens = max_new_tokens or min(
        MOST_ANSWER_TOKENS, max(ANSWER_TOKENS, room_for_answers(samples) + _room_for(schema))
    )

    def enter(name: str | Path) -> _Entrant | Server:
        if is_server(name):
            return Server(str(name), str(model), tokens, schema)
        found = model_for(open_directory(name, with_weights=True, progress=progress), device=device, runtime=runtime)
        load = _load(found, samples, schema, static=static, trust_remote_code=trust_remote_code)
        return _Entrant(str(name), found, load)

    is_entrant = against is not None and (is_server(against) or _is_openvino(against))
    entrants = [enter(name) for name in ([against, *names] if against and is_entrant else names)]
    runnable = [found for _, found in _loads(entrants)]
    plan = None
    if against is not None and not is_entrant and runnable:
        with settings_explained(runnable[0]):
            plan = plan_source(runnable[0], against, samples, tokens, trust_remote_code=trust_remote_code)
        notes += ["The source answers without the JSON schema, which only GenAI can hold a model to."] * bool(schema)

    entrants = _on_equal_terms(entrants, notes, has_checkpoint=plan is not None)
    machine = machine_text(*(load.hardware_word for load, _ in _loads(entrants)))
    journals = []
    rows = []
    for entrant in entrants:
        if isinstance(entrant, Server):
            result, answers = _ask_server(entrant, samples, progress)
        else:
            journals.append(_journal(entrant, tokens, machine))
            result, answers = _ask(entrant, samples, tokens, journals[-1], progress)
            if answers and isinstance(entrant.load, Load):
                notes += remarks.on_run(entrant.name, entrant.load, answers)
        rows.append(scored(result, answers, samples, chosen) if answers else result)
    if plan:
        rows.insert(0, scored(*ask_source(plan, str(against), progress), samples, chosen))
    notes += _remarks(rows, runnable, samples, has_source=plan is not None)

    first = next((row for row in rows if not row.error), None)
    rows = [compared(row, first) if first else row for row in rows]
    if not any(row.error for row in rows):  # so the next run measures anew
        for journal in journals:
            shutil.rmtree(journal, ignore_errors=True)
    source = rows.pop(0) if plan or is_entrant else None
    name = str(chosen) if has_answers else None
    evaluation = Evaluation(tuple(rows), source, first.directory if first else None, name, machine, tuple(notes))
    evaluation = replace(evaluation, failures=tuple(gate.failures(evaluation)))
    if page is not None:
        refuse_page(user_path(page), force=force)
        write_evaluation_page(user_path(page), evaluation, samples, title_of(probes))
    return evaluation


def _refuse_bad_options(
    names: list[str | Path], against: str | Path | None, max_new_tokens: int | None, model: str | None
) -> None:
    if not names:
        raise UsageError("No directory is named.", "Name at least one.")
    if max_new_tokens is not None and not 1 <= max_new_tokens <= MOST_ANSWER_TOKENS:
        raise UsageError(f"An answer may take {max_new_tokens:,} tokens.", f"Give 1 to {MOST_ANSWER_TOKENS:,}.")
    servers = list(filter(is_server, (*names, against)))
    for address in servers:
        refuse_unusable_server(str(address), model)
    if model and not servers:
        raise UsageError("--model is a server's name for its model.", "Name the server's address, or leave it out.")
    if against is not None and all(map(is_server, names)) and not (is_server(against) or _is_openvino(against)):
        raise UsageError("A checkpoint gets its image settings from a directory.", "Name one beside the server.")


def _gate(
    min_score: float | None, max_drop: float | None, earlier: dict[str, Earlier] | None, *, has_source: bool
) -> Gate:
    for option, value in (("--min-score", min_score), ("--max-drop", max_drop)):
        if value is not None and not 0 <= value <= 1:
            raise UsageError(f"{option} is {value:g}.", "Give a number from 0 to 1. One point is 0.01.")
    if max_drop is not None and not (earlier or has_source):
        raise UsageError("--max-drop needs a score to compare with.", "Add --baseline or --against.")
    return Gate(min_score, max_drop, earlier)


def _room_for(schema: str | None) -> int:
    """An answer may have fields that no accepted one has, and may be indented."""
    return MAX_NEW_TOKENS if schema else 0


def _remarks(rows: list[Result], models: list[Model], samples: list[Sample], *, has_source: bool) -> Iterator[str]:
    for row in rows:
        yield from remarks.on_answers(row)
    for model in models:
        try:
            refuse_wrong_answers(model)
        except VlmconvertError as fault:
            yield f"{model.directory.name} has a fault that lowers its score. {fault.message} {fault.fix}"
    yield from remarks.on_images(models, has_source=has_source)
    yield from remarks.on_samples(samples)


def _loads(entrants: list[_Entrant | Server]) -> list[tuple[Load, Model]]:
    return [(each.load, each.model) for each in entrants if isinstance(each, _Entrant) and isinstance(each.load, Load)]


def _ask_server(server: Server, samples: list[Sample], progress: Progress) -> tuple[Result, Answers | None]:
    result = Result(server.address, runtime="a server", device="its own device")
    try:
        return result, server.answers(samples, progress)
    except VlmconvertError as error:
        return replace(result, error=f"{error.message} {error.fix}"), None


def _is_openvino(source: str | Path) -> bool:
    return exists(user_path(source) / family_of("").submodel(Role.LANGUAGE).xml)


def _load(
    model: Model, samples: list[Sample], schema: str | None, *, static: bool, trust_remote_code: bool
) -> Load | VlmconvertError:
    try:
        load = checked_load(model, json_schema=schema, static=static, trust_remote_code=trust_remote_code)
    except UsageError:
        raise
    except VlmconvertError as error:
        return error
    for sample in samples:
        refuse_placeholders(model, sample.prompt, f"The prompt of {sample.name}")
    return load


def _on_equal_terms(
    entrants: list[_Entrant | Server], notes: list[str], *, has_checkpoint: bool
) -> list[_Entrant | Server]:
    """Each runtime applies a penalty in a way of its own, so it stays only if all models would apply it alike."""
    ways = [(load.runtime_name, load.device, model.steering) for load, model in _loads(entrants)]
    keys = sorted({key for _, _, steering in ways for key in steering})
    if not keys or (not has_checkpoint and all(way == ways[0] for way in ways)):
        return entrants
    notes.append(
        f"All models answered without the {listed(keys)} of {GENERATION}, so that they generate alike. "
        "To score a directory as it ships, evaluate it alone."
    )
    return [
        replace(entrant, load=replace(entrant.load, is_steered=False))
        if isinstance(entrant, _Entrant) and isinstance(entrant.load, Load)
        else entrant
        for entrant in entrants
    ]


def _journal(entrant: _Entrant, max_new_tokens: int, machine: str) -> Path:
    directory = entrant.model.directory
    stamps = [stamp_of(directory.path / file) for file in sorted(directory.sizes) if is_model_file(file)]
    load = entrant.load
    way = [load.runtime_name, load.device_text, load.is_steered, load.json_schema] if isinstance(load, Load) else []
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
