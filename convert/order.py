"""A recipe together with where and how it is to be built."""

import functools
from dataclasses import dataclass
from pathlib import Path

from vlmconvert.core.cache import Part, writable_folder
from vlmconvert.core.paths import real_path, user_path
from vlmconvert.kinds import AUTO, Checks

from .output.staging import check_destination, leftover_bytes, refuse_other_model
from .plan.model import Plan
from .plan.needs import refuse_without_disk
from .plan.planner import make_plan
from .recipe.model import Recipe

DEFAULT_FOLDER = Path("output")


@dataclass(frozen=True)
class Order:
    """It keeps its plan and its destination once it has them, so another process or machine can carry it out."""

    recipe: Recipe
    named: Path | None = None
    """The folder that the user chose."""
    checks: str | None = None
    engine: str = AUTO
    dry_run: bool = False
    force: bool = False

    @functools.cached_property
    def plan(self) -> Plan:
        return make_plan(self.recipe, self.checks, self.engine)

    @property
    def output(self) -> Path:
        return self.named or DEFAULT_FOLDER / self.recipe.name

    @functools.cached_property
    def destination(self) -> Path:
        return real_path(user_path(self.output))

    def refuse_loss(self) -> None:
        """Raise if replacing the destination would lose a file of the user's, or one that the build reads."""
        check_destination(self.destination, filter(None, (*self.plan.local_paths, self.recipe.file)), force=self.force)

    def refuse_bad_destination(self) -> None:
        plan = self.plan
        self.refuse_loss()
        if self.named is None and not self.force:
            refuse_other_model(self.destination, plan.resolved_recipe["source"].get("model"), plan.source.model_type)
        refuse_without_disk(plan, self.destination, leftover_bytes(self.destination))
        _refuse_unwritable_cache(plan)


def _refuse_unwritable_cache(plan: Plan) -> None:
    """A plain build works without the cache. These stages keep their work there, and come after the download."""
    if plan.checks == Checks.QUALITY or any(part.may_calibrate or part.may_fit for part in plan.submodels):
        writable_folder(Part.RESUMABLE)
    if plan.target.npus:
        writable_folder(Part.WORK)
