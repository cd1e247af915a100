"""A plan together with the folder that it is to be built into."""

from dataclasses import dataclass
from pathlib import Path

from vlmconvert.core.cache import writable_folder
from vlmconvert.core.paths import real_path, user_path
from vlmconvert.kinds import Checks

from .output.staging import check_destination, leftover_bytes, refuse_other_model
from .plan.model import Plan
from .plan.needs import refuse_without_disk
from .plan.planner import make_plan
from .recipe.model import Recipe

DEFAULT_FOLDER = Path("output")


@dataclass(frozen=True)
class PlannedBuild:
    """A build that has passed planning. Another process or machine may carry it out."""

    plan: Plan
    output: Path
    """As the user named it."""
    destination: Path
    force: bool
    inputs: tuple[Path, ...]
    is_named: bool
    """Whether the user chose the folder."""


def plan_build(recipe: Recipe, named: Path | None, *, checks: str | None, engine: str, force: bool) -> PlannedBuild:
    output = named or DEFAULT_FOLDER / recipe.name
    plan = make_plan(recipe, checks, engine)
    inputs = (*plan.local_paths, *filter(None, [recipe.file]))
    return PlannedBuild(plan, output, real_path(user_path(output)), force, inputs, is_named=named is not None)


def refuse_bad_destination(planned: PlannedBuild) -> None:
    plan = planned.plan
    destination = planned.destination
    check_destination(destination, planned.inputs, force=planned.force)
    if not planned.is_named and not planned.force:
        refuse_other_model(destination, plan.resolved_recipe["source"].get("model"), plan.source.model_type)
    refuse_without_disk(plan, destination, leftover_bytes(destination))
    _refuse_unwritable_cache(plan)


def _refuse_unwritable_cache(plan: Plan) -> None:
    """A plain build works without the cache. These stages keep their work there, and come after the download."""
    if plan.checks == Checks.QUALITY or any(part.may_calibrate for part in plan.submodels):
        writable_folder("readings")
    if plan.language.may_fit:
        writable_folder("fits")
    if plan.target.npus:
        writable_folder("work")
