"""Ask the same questions on each path of the target, and of the same graphs in the source's way."""

from vlmconvert.evaluation.paths import PathResult, compare_answers, path_result
from vlmconvert.kinds import Backend, Runtime
from vlmconvert.modeldir.directory import Blocked
from vlmconvert.modeldir.model import Model
from vlmconvert.runtime.paths import compared_scenarios, exact_load, not_scaled_first, source_like_load, tie_for
from vlmconvert.runtime.scenarios import NOT_SCALED

from ..evidence import GenerationRun, Paths, Purpose
from ..options import Generating, Options
from .generation import RULED_OUT_BY, generate_in_worker, require_running


def ask_each_path(model: Model, options: Options, found: set[str]) -> Paths:
    """`found` are the codes of the findings so far."""
    require_running(model, options)
    scenarios, left_out = compared_scenarios(model)
    if not_scaled := not_scaled_first(model):
        scenarios.append(not_scaled)
    trusted = options.trust_remote_code
    runs = []
    for backend in _backends(model, options, found):
        load = exact_load(model, backend, trust_remote_code=trusted)
        runs.append(generate_in_worker(model, options, Purpose.PATH, load, scenarios))
        runs[-1].left_out |= left_out
    try:
        load = source_like_load(model, trust_remote_code=trusted)
    except Blocked as reason:
        return Paths(runs, reason, tie_for(model))
    return Paths(runs, generate_in_worker(model, options, Purpose.SOURCE_LIKE, load, scenarios), tie_for(model))


def _backends(model: Model, options: Options, found: set[str]) -> list[Backend]:
    """The one that the target takes comes first. A build tries that alone, unless it has switched a pass off."""
    if not model.target.pages_attention:
        return [Backend.DEFAULT]
    if model.target.runtime == Runtime.OVMS:
        return [Backend.PAGED]
    usable = [backend for backend, rules in RULED_OUT_BY.items() if found.isdisjoint(rules)] or [Backend.DEFAULT]
    if (stated := model.target.properties.get("ATTENTION_BACKEND")) in usable:
        return [Backend(stated)]
    return usable if options.generating is Generating.FULLY or model.passes_off else usable[:1]


def result_of(run: GenerationRun, expected: GenerationRun, model: Model) -> PathResult:
    prompts = [
        each for each in compare_answers(run.answers, expected.answers, tie_for(model)) if each.name != NOT_SCALED
    ]
    return path_result(model.target.runtime.value, run.load.path, prompts)


def reported_paths(paths: Paths, model: Model) -> tuple[PathResult, ...]:
    if isinstance(paths.expected, Blocked):
        return ()
    results = (result_of(run, paths.expected, model) for run in paths.runs)
    return tuple(result for result in results if result.prompts)
