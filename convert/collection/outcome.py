"""What became of each build of a collection."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from vlmconvert.core.errors import UsageError, VlmconvertError
from vlmconvert.core.paths import user_path
from vlmconvert.modeldir.files import MANIFEST
from vlmconvert.modeldir.manifest import read_manifest

from ..order import Order
from ..output.check_failed import CheckFailed
from ..result import BuildResult
from .task import TimedResult


@dataclass(frozen=True)
class Outcome:
    """What became of one variant."""

    name: str
    directory: Path
    status: Literal["built", "skipped", "planned", "failed"]
    size: int | None = None
    """Of the model's files; in a dry run, an estimate."""
    seconds: float | None = None
    top1: float | None = None
    kl: float | None = None
    result: BuildResult | None = None
    error: VlmconvertError | None = None

    def to_dict(self) -> dict[str, Any]:
        plain = {key: getattr(self, key) for key in ("name", "status", "size", "seconds", "top1", "kl")}
        error = {"message": self.error.message, "fix": self.error.fix} if self.error else None
        return {**plain, "directory": str(self.directory), "error": error}


def outcome_of(order: Order, ended: TimedResult) -> Outcome:
    result, took = ended
    name = order.recipe.name
    seconds = None if order.dry_run or isinstance(result, UsageError) else round(took, 1)
    if isinstance(result, BuildResult) and order.dry_run:
        return Outcome(name, result.directory, "planned", sum(order.plan.needs.output.values()), result=result)
    if isinstance(result, BuildResult):
        figures = recorded_figures(result.directory)
        return Outcome(name, result.directory, "built", seconds=seconds, result=result, **figures)
    quality = result.report.quality if isinstance(result, CheckFailed) else None
    top1 = round(quality.top1, 4) if quality else None
    kl = round(quality.kl, 4) if quality else None
    return Outcome(name, user_path(order.output).absolute(), "failed", None, seconds, top1, kl, error=result)


def recorded_figures(folder: Path) -> dict[str, Any]:
    manifest = read_manifest(folder / MANIFEST)
    quality = manifest.checks.get("quality") or {}
    return {
        "size": sum(record.size for record in manifest.files.values()),
        "top1": quality.get("top1"),
        "kl": quality.get("kl"),
    }
