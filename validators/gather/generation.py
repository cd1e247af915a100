"""Generate for real on each backend of the target, in workers, and keep what happened."""

import contextlib
import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar

from vlmconvert.core.cache import Part, cache_folder, is_writable, work_folder
from vlmconvert.core.progress import Step
from vlmconvert.core.worker_failure import WorkerFailure
from vlmconvert.core.worker_messages import Emit
from vlmconvert.core.workers import run_worker
from vlmconvert.kinds import Backend, Device, Runtime
from vlmconvert.modeldir.directory import Blocked
from vlmconvert.modeldir.model import Model
from vlmconvert.modeldir.static_set import has_static_graphs, read_shapes
from vlmconvert.modeldir.token_budget import ROOM_FOR_TEXT
from vlmconvert.runtime.activations_job import measure_peaks
from vlmconvert.runtime.devices import is_present
from vlmconvert.runtime.generation_jobs import Answered, Began, GenerationEvent, GenerationRequest, generate
from vlmconvert.runtime.load_options import graph_load, packages_for, reference_load, runtime_load
from vlmconvert.runtime.scenarios import (
    AT_THE_LIMIT,
    COMPARED_TOKENS,
    ONE_IMAGE,
    OTHER_IMAGE,
    SECOND_TURN,
    TEXT_ONLY,
    TWO_IMAGES,
    Scenario,
)
from vlmconvert.runtime.sessions import Load
from vlmconvert.runtime.tokenizer_stages import Lengths

from ..evidence import Generation, GenerationRun, Purpose
from ..options import Generating, Options
from ..report.model import Example, Run

T = TypeVar("T")
E = TypeVar("E")

SILENCE_SECONDS = 1800
"""For a load or one short answer. Compiling a large model for an NPU takes many minutes."""
_NEW_TOKENS = 8
# A backend that one of these warnings has ruled out would only fail again for the same cause.
RULED_OUT_BY = {Backend.PAGED: ("PARAM007", "PARAM008"), Backend.SDPA: ("PARAM006",)}


def require_running(model: Model, options: Options) -> None:
    if options.generating is Generating.NOT:
        raise Blocked("nothing was generated", "`vlmconvert validate --run` does that")
    if model.family.remote_code and not model.target.genai and not options.trust_remote_code:
        raise Blocked("optimum-intel would run the directory's code", "add --trust-remote-code if you have read it")


def generate_all(model: Model, options: Options, lengths: Lengths, found: set[str]) -> Generation:
    """`found` are the codes of the findings so far."""
    scenarios = _scenarios(model, options)
    left_out = _left_out(model, lengths, found) if options.generating is Generating.FULLY else {}
    scenarios = [scenario for scenario in scenarios if scenario.name not in left_out]
    why_no_cache = _why_no_cache(model, options)

    runs: list[GenerationRun] = []
    for backend in _backends(model, options, found):
        load = runtime_load(model, backend, trust_remote_code=options.trust_remote_code)
        with_cache = not runs and not why_no_cache
        with work_folder() if with_cache else contextlib.nullcontext() as cache:
            if cache:
                load = replace(load, properties={**load.properties, "CACHE_DIR": str(cache)})
            runs.append(generate_in_worker(model, options, Purpose.TARGET, load, scenarios))
            runs[-1].left_out = left_out | runs[-1].left_out
            if cache and not runs[-1].failure:
                runs.append(generate_in_worker(model, options, Purpose.WARM_CACHE, load, [ONE_IMAGE]))
    if not runs[0].failure:
        runs += _runs_to_compare(model, options)
    return Generation(runs, why_no_cache)


def _runs_to_compare(model: Model, options: Options) -> Iterator[GenerationRun]:
    is_static = has_static_graphs(model.directory)
    if is_static:
        load = graph_load(model, static=True)
        longest = [] if model.target.genai else _at_the_limit(model, read_shapes(model.directory).max_prompt_len)
        yield generate_in_worker(model, options, Purpose.STATIC_GRAPHS, load, [ONE_IMAGE, *longest])
    if is_static or (model.target.device == Device.NPU and is_present(Device.NPU)):
        load = reference_load(model, trust_remote_code=options.trust_remote_code)
        yield generate_in_worker(model, options, Purpose.REFERENCE, load, [ONE_IMAGE])


def reported_runs(generation: Generation) -> tuple[Run, ...]:
    return tuple(_reported(run) for run in generation.runs if run.answers and run.purpose != Purpose.REFERENCE)


def reported_example(generation: Generation) -> Example | None:
    answer = generation.runs[0].answers.get(ONE_IMAGE.name)
    if answer is None or answer.timing is None:
        return None
    timing = answer.timing
    return Example(
        ONE_IMAGE.text, answer.text.strip(), answer.finished, timing.first_token_ms, timing.tokens_per_second
    )


def _reported(run: GenerationRun) -> Run:
    load = run.load
    return Run(
        runtime=load.runtime_name,
        backend=load.backend.value,
        device=load.device_text,
        scenarios=("one image from a warm cache",) if run.purpose == Purpose.WARM_CACHE else tuple(run.answers),
        hardware=load.hardware.value,
    )


def largest_activations(model: Model, options: Options) -> dict[str, tuple[str, float]] | WorkerFailure:
    require_running(model, options)
    load = graph_load(model, static=False)
    options.progress(Step("Measuring the activations"))
    try:
        return _run_job(model, options, measure_peaks, load, [ONE_IMAGE])
    except WorkerFailure as failure:
        return failure


def _backends(model: Model, options: Options, found: set[str]) -> list[Backend]:
    if not model.target.pages_attention:
        return [Backend.DEFAULT]
    if model.target.runtime == Runtime.OVMS:
        return [Backend.PAGED]
    if options.generating is Generating.ONCE:
        return [Backend.DEFAULT]
    return [backend for backend, rules in RULED_OUT_BY.items() if found.isdisjoint(rules)] or [Backend.DEFAULT]


def _at_the_limit(model: Model, limit: int | None) -> list[Scenario]:
    imaging = model.family.imaging
    if not (limit and imaging and imaging.layout):
        return []
    return [replace(AT_THE_LIMIT, fills=(limit, model.layout(model.target.typical_image)))]


def _scenarios(model: Model, options: Options) -> list[Scenario]:
    target = model.target
    longest = _at_the_limit(model, target.max_prompt_len) if target.device == Device.NPU and target.genai else []
    if options.generating is Generating.ONCE:
        return [ONE_IMAGE, *longest]
    return [TEXT_ONLY, ONE_IMAGE, SECOND_TURN, OTHER_IMAGE, TWO_IMAGES, *longest]


def _left_out(model: Model, lengths: Lengths, found: set[str]) -> dict[str, str]:
    """Return the scenarios that cannot work, each with the reason."""
    left_out = {}
    limit = model.prompt_limit
    if limit and lengths.pair + ROOM_FOR_TEXT > limit.tokens:
        left_out[TWO_IMAGES.name] = "they do not fit the prompt limit"
    if limit and model.target.images == 1 and lengths.typical + 3 * ROOM_FOR_TEXT > limit.tokens:
        left_out[SECOND_TURN.name] = "it does not fit the prompt limit"
    if model.family.takes_one_image:
        left_out[TWO_IMAGES.name] = "the model takes one image"
    if found & {"SHAPE006", "PROMPT005"}:
        left_out[TWO_IMAGES.name] = "a warning above shows that they would fail"
    return left_out


def _why_no_cache(model: Model, options: Options) -> Blocked | None:
    if options.generating is not Generating.FULLY:
        return Blocked("it needs a second load of the model", "`vlmconvert validate --run` does that")
    if model.target.device == Device.NPU and model.target.genai and not is_present(Device.NPU):
        return Blocked("this machine has no NPU, whose compiled graphs the cache would hold")
    if not is_writable(Part.WORK):
        return Blocked("the cache folder is full or read-only", "VLMCONVERT_CACHE can name another")
    if shutil.disk_usage(cache_folder(Part.WORK)).free < 3 * sum(model.directory.sizes.values()):
        return Blocked("the disk of the cache folder has no room for a compiled copy")
    return None


def _run_job(
    model: Model,
    options: Options,
    job: Callable[[GenerationRequest, Emit[E]], T],
    load: Load,
    scenarios: list[Scenario],
    on_event: Callable[[E], None] | None = None,
    new_tokens: int = _NEW_TOKENS,
) -> T:
    return run_worker(
        job,
        GenerationRequest(load, tuple(scenarios), model.target.typical_image, new_tokens),
        on_event=on_event,
        log=options.log,
        packages=packages_for(load, options.progress),
        silence_limit=options.timeout or SILENCE_SECONDS,
    )


def generate_in_worker(
    model: Model, options: Options, purpose: Purpose, load: Load, scenarios: list[Scenario]
) -> GenerationRun:
    run = GenerationRun(purpose, load)

    def note(event: GenerationEvent) -> None:
        if isinstance(event, Began):
            run.failed_in = event.scenario
            options.progress(Step(f"Generating with {event.scenario}"))
        elif isinstance(event, Answered):
            run.answers[event.scenario] = event.answer
        else:
            run.left_out[event.scenario] = event.reason

    options.progress(Step(f"Loading the model on {run.place}"))
    try:
        is_compared = purpose in (Purpose.PATH, Purpose.SOURCE_LIKE)
        _run_job(model, options, generate, load, scenarios, note, COMPARED_TOKENS if is_compared else _NEW_TOKENS)
    except WorkerFailure as failure:
        run.failure = failure
    return run
