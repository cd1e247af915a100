"""Compare an existing directory with its source, for `--against`."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from vlmconvert.convert.jobs import JobRunner
from vlmconvert.convert.plan.model import Plan
from vlmconvert.convert.plan.planner import make_plan
from vlmconvert.convert.recipe.model import Recipe
from vlmconvert.convert.recipe.problems import RecipeError
from vlmconvert.convert.recipe.reading import load_recipe, recipe_from
from vlmconvert.convert.tune.compare import Comparison
from vlmconvert.convert.tune.variants import VariantStore
from vlmconvert.convert.weights.fetch import fetch
from vlmconvert.core.cache import new_log, work_folder
from vlmconvert.core.errors import UsageError
from vlmconvert.core.paths import exists, user_path
from vlmconvert.core.progress import Progress
from vlmconvert.evaluation.agreement import Quality, Thumbnails
from vlmconvert.evaluation.answering import Answers
from vlmconvert.evaluation.results import Result
from vlmconvert.kinds import Checks, Runtime
from vlmconvert.modeldir.model import Model, family_if_any
from vlmconvert.recipes import shipped_recipes
from vlmconvert.samples.sample import Sample

_FLOORS = ("min_top1", "max_kl", "min_score")
_FOR_OWN_PROBES = (*_FLOORS, "metric", "tolerance")
_GIVE_CONSENT = "Read the model's Python files, then pass --trust-remote-code."
_UNCAPPED = 1 << 20


def _section(values: Any, name: str) -> dict[str, Any]:
    return dict(section) if isinstance(section := values.get(name), dict) else {}


def _named_recipe(source: str | Path) -> dict[str, Any] | None:
    """Only what describes the source and the comparison counts."""
    path = user_path(source)
    if not (path.is_file() and path.suffix != ".gguf" if exists(path) else source in shipped_recipes()):
        return None
    named = load_recipe(source)
    data = {key: _section(named.data, key) for key in ("source", "quality", "toolchain")}
    origin = named.source
    for location in filter(
        None, (origin.model, origin.base, origin.adapter, named.quality.probes, named.quality.image_root)
    ):
        section, _, key = location.key.partition(".")
        if exists(location.path) or section == "quality":
            data[section][key] = str(location.path)
    return data


def _recipe(
    model: Model, source: str | Path, settings: dict[str, Any], trust_remote_code: bool, with_floors: bool
) -> Recipe:
    own = model.directory.recipe
    local = model.directory.recorded.local_keys
    if (data := _named_recipe(source)) is None:
        is_own = own.get("source.model") == source
        if is_own and "source.adapter" in local:
            message = f"The directory was built from {source} with a local adapter, so it answers differently."
            raise UsageError(message, "Name its recipe with --against.")
        data = {"source": _section(own, "source") if is_own else {"model": str(source)}}
    data["source"]["trust_remote_code"] = trust_remote_code
    stated = _section(data, "quality") | {key: str(value) for key, value in settings.items() if value is not None}
    recorded = _section(own, "quality") if with_floors else {}
    if not with_floors:
        stated = {key: value for key, value in stated.items() if key not in _FOR_OWN_PROBES}
    if "quality.probes" in local and "probes" not in stated and recorded.keys() & _FLOORS:
        if not stated.keys() & _FLOORS:
            fix = "Name those with --probes, or state a floor for the built-in ones with --min-top1."
            raise UsageError("The directory's floors were set for its builder's own probes.", fix)
        recorded = {key: value for key, value in recorded.items() if key not in _FOR_OWN_PROBES}
    if "probes" not in stated:
        recorded = {key: value for key, value in recorded.items() if key not in ("metric", "tolerance")}
    prompt = {key: own.get(f"prompt.{key}") for key in ("thinking", "tiles")}
    data |= {"quality": recorded | stated, "prompt": prompt}
    family = family_if_any(model.directory)
    data["passes"] = dict.fromkeys(model.passes_off, False) if family else {}
    if family and family.relabel:
        prompt["tiles"] = 1
    if family and family.generic_form != "none":
        data["target"] = {"runtime": (Runtime.GENAI if family.carried else Runtime.OPTIMUM).value}
    return recipe_from(data, "--against")


def plan_comparison(
    model: Model, source: str | Path, settings: dict[str, Any], *, trust_remote_code: bool, with_floors: bool = True
) -> Plan:
    """`settings` are keys of a recipe's `quality`."""
    try:
        plan = make_plan(_recipe(model, source, settings, trust_remote_code, with_floors), Checks.QUALITY)
    except RecipeError as error:
        problem = error.problems[0]
        fix = _GIVE_CONSENT if problem.solved_by == "source.trust_remote_code" else problem.fix
        raise UsageError(problem.message, fix) from error
    family = family_if_any(model.directory)  # without one, a rule reports the cause
    if family and family.model_type != plan.source.model_type:
        message = f"{source} is a {plan.source.model_type} model, and the directory is {family.model_type}."
        raise UsageError(message, "Name the model that the directory was made from.")
    return plan


@contextlib.contextmanager
def comparison_with(plan: Plan, progress: Progress) -> Iterator[Comparison]:
    with work_folder() as work:
        runner = JobRunner(work, new_log("compare"), progress)
        source = fetch(plan, runner).folder
        yield Comparison(VariantStore(plan, source, runner))
    plan.source.refuse_if_changed()


def measure(plan: Plan, model: Model, thumbnails: Thumbnails, progress: Progress) -> Quality:
    with comparison_with(plan, progress) as comparison:
        return comparison.measure(model, thumbnails)


def plan_source(
    model: Model, source: str | Path, samples: list[Sample], max_new_tokens: int, *, trust_remote_code: bool
) -> Plan:
    """The source sees each image in the size in which `model` does, so that only the conversion differs."""
    settings = {"image_tokens": _UNCAPPED}
    plan = plan_comparison(model, source, settings, trust_remote_code=trust_remote_code, with_floors=False)
    quality = replace(plan.quality, probes=tuple(samples), answer_tokens=max_new_tokens)
    return replace(
        plan, quality=quality, source=replace(plan.source, image_changes=plan.source.image_changes | model.resolution)
    )


def ask_source(plan: Plan, name: str, progress: Progress) -> tuple[Result, Answers]:
    with comparison_with(plan, progress) as comparison:
        answers = Answers(comparison.source_answers())
    size = sum(plan.source.model.sizes[file] for file in plan.source.stored.files)
    return Result(name, runtime=comparison.reference_name, device="CPU", size=size), answers
