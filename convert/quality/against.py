"""Set up the comparison of an existing directory with its source."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from vlmconvert.convert.jobs import Workshop
from vlmconvert.convert.plan.making import make_plan
from vlmconvert.convert.quality.comparing import Comparison
from vlmconvert.convert.quality.workbench import Workbench
from vlmconvert.convert.recipe.problems import RecipeError
from vlmconvert.convert.recipe.reading import Recipe, load_recipe, recipe_from
from vlmconvert.core.cache import new_log, work_folder
from vlmconvert.core.errors import UsageError
from vlmconvert.core.paths import exists, user_path
from vlmconvert.families import UnusableValue
from vlmconvert.recipes import shipped_recipes
from vlmconvert.validators.directory import Blocked
from vlmconvert.validators.subject import Subject


def _recipe(subject: Subject, source: str | Path, settings: dict[str, Any]) -> Recipe:
    """Of a recipe that is named, only what describes the source and the comparison counts."""
    path, own = user_path(source), subject.directory.recipe
    data: dict[str, Any] = {"source": {"model": str(source)}, "quality": own.get("quality")}
    if (exists(path) and path.is_file() and path.suffix != ".gguf") or (
        not exists(path) and source in shipped_recipes()
    ):
        named = load_recipe(source)
        data = {key: dict(named.get(key) or {}) for key in ("source", "quality", "toolchain")}
        for section, key in (("source", "model"), ("source", "base"), ("source", "adapter"), ("quality", "probes")):
            if key in data[section] and (exists(local := named.path(f"{section}.{key}")) or key == "probes"):
                data[section][key] = str(local)
    elif own.get("source.model") == source:
        data["source"]["revision"] = own.get("source.revision")
    data["source"]["trust_remote_code"] = subject.options.trust_remote_code
    stated = {key: str(value) for key, value in settings.items() if value is not None}
    data["quality"] = (data["quality"] if isinstance(data["quality"], dict) else {}) | stated
    return recipe_from(data, "--against")


@contextlib.contextmanager
def compared(subject: Subject, source: str | Path, settings: dict[str, Any]) -> Iterator[Comparison]:
    """While this lasts, the subject's quality rules run. `settings` are keys of a recipe's `quality`."""
    try:
        plan = make_plan(_recipe(subject, source, settings), "quality")
    except RecipeError as error:
        problem = error.problems[0]
        fix = problem.fix.replace("set source.trust_remote_code to true", "pass --trust-remote-code")
        raise UsageError(problem.message, fix) from error
    with contextlib.suppress(Blocked, UnusableValue):  # a rule reports those
        if subject.family.model_type != plan.source.model_type:
            message = f"{source} is a {plan.source.model_type} model, and the directory is {subject.family.model_type}."
            raise UsageError(message, "Name the model that the directory was made from.")
    with work_folder() as work:
        comparison = Comparison(Workbench(plan, Workshop(work, new_log("compare"), subject.options.progress)))
        subject.options = replace(subject.options, compare=comparison)
        yield comparison
