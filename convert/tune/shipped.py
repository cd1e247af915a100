"""Ask a model as it ships, with the runtime's own arithmetic, and compare its answers with the source's."""

from collections.abc import Mapping, Sequence

from vlmconvert.core.toolchains import Toolchain
from vlmconvert.evaluation.paths import PathResult, compare_answers, path_result
from vlmconvert.modeldir.model import Model
from vlmconvert.runtime.generation_jobs import Answered, GenerationEvent, GenerationRequest, generate
from vlmconvert.runtime.paths import backend_of, shipped_load
from vlmconvert.runtime.scenarios import COMPARED_TOKENS, Scenario
from vlmconvert.runtime.sessions import Answer, Load

from ..jobs import JobRunner
from ..plan.model import Plan


def compare_as_shipped(
    model: Model, scenarios: Sequence[Scenario], expected: Mapping[str, Answer], plan: Plan, runner: JobRunner
) -> tuple[PathResult, ...]:
    """On the path that the target takes."""
    load = shipped_load(model, backend_of(model.target), trust_remote_code=plan.trust_remote_code)
    toolchain = None if model.target.genai else plan.toolchain
    answers = answers_of(load, model, scenarios, runner, "Asking the model as it ships", toolchain)
    prompts = compare_answers(answers, expected)
    return (path_result(model.target.runtime.value, load.path, prompts),) if prompts else ()


def answers_of(
    load: Load,
    model: Model,
    scenarios: Sequence[Scenario],
    runner: JobRunner,
    stage: str,
    toolchain: Toolchain | None = None,
) -> dict[str, Answer]:
    answers = {}

    def note(event: GenerationEvent) -> None:
        if isinstance(event, Answered):
            answers[event.scenario] = event.answer

    request = GenerationRequest(load, tuple(scenarios), model.target.typical_image, COMPARED_TOKENS)
    runner.run(generate, request, stage, toolchain, on=note)
    return answers
