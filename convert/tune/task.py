"""Score a model on the probes that have accepted answers, as an application would run it."""

from vlmconvert.core.progress import Step
from vlmconvert.evaluation import remarks
from vlmconvert.evaluation.agreement import Quality, Task
from vlmconvert.evaluation.answering import Answering, Answers
from vlmconvert.evaluation.results import Result, scored
from vlmconvert.evaluation.said import Said
from vlmconvert.modeldir.model import Model
from vlmconvert.modeldir.static_set import has_static_graphs
from vlmconvert.runtime.devices import machine_text
from vlmconvert.runtime.questions import application_load, needs_static_graphs

from ..jobs import JobRunner
from ..plan.model import Plan


def score_task(model: Model, plan: Plan, quality: Quality, runner: JobRunner) -> Task | None:
    """`quality` supplies the source's answers."""
    samples = [probe for probe in plan.quality.probes or () if probe.answers]
    if not samples:
        return None
    static = needs_static_graphs(model) and has_static_graphs(model.directory)
    load = application_load(model, static=static, trust_remote_code=plan.trust_remote_code)
    journal = runner.new_folder("answers")
    tokens = plan.quality.answer_tokens
    answers = Answering(model, load, samples, tokens, journal, "Scoring the task", runner.progress).run()
    result = scored(Result(model.directory.name), answers, samples, plan.quality.metric)
    assert result.score is not None and result.score_interval
    for note in remarks.on_answers(result, "quality.answer_tokens"):
        runner.progress(Step(f"Note: {note}"))
    return Task(
        metric=str(plan.quality.metric),
        score=result.score,
        score_interval=result.score_interval,
        samples=result.scored,
        source_score=None if model.steering and not static else _source_score(plan, quality),
        first_token_ms=result.first_token_ms,
        tokens_per_second=result.tokens_per_second,
        place=f"{load.runtime_name} on {load.device_text} ({machine_text(load.hardware_word)})",
    )


def _source_score(plan: Plan, quality: Quality) -> float | None:
    probes = plan.quality.probes or ()
    if quality.lower_resolution or len(quality.probes) < len(probes):
        return None
    answers = Answers(tuple(Said(result.source_answer) for result in quality.probes))
    return scored(Result("the source"), answers, probes, plan.quality.metric).score
