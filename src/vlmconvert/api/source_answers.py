"""Let the source of a directory answer the user's samples, for `evaluate --against`."""

from dataclasses import replace
from pathlib import Path

from vlmconvert.api.against import comparison_with, plan_comparison
from vlmconvert.convert.plan.model import Plan
from vlmconvert.core.progress import Progress
from vlmconvert.evaluation.answering import Answers
from vlmconvert.evaluation.results import Result
from vlmconvert.modeldir.model import Model
from vlmconvert.modeldir.token_budget import resolution_settings

_UNCAPPED = 1 << 20


def plan_source(
    model: Model, source: str | Path, probes: Path, max_new_tokens: int, *, trust_remote_code: bool
) -> Plan:
    """The source sees each image in the size in which `model` does, so that only the conversion differs."""
    settings = {"probes": probes.absolute(), "answer_tokens": max_new_tokens, "image_tokens": _UNCAPPED}
    plan = plan_comparison(model, source, settings, trust_remote_code=trust_remote_code, with_floors=False)
    imaging = model.family.imaging
    shipped = resolution_settings(imaging, model.settings) if imaging else {}
    return replace(plan, source=replace(plan.source, image_changes=plan.source.image_changes | shipped))


def ask_source(plan: Plan, name: str, progress: Progress) -> tuple[Result, Answers]:
    with comparison_with(plan, progress) as comparison:
        answers = Answers(comparison.source_answers())
    size = sum(plan.source.model.sizes[file] for file in plan.source.stored.files)
    return Result(name, runtime=comparison.reference_name, device="CPU", size=size), answers
