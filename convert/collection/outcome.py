"""What became of each build of a collection."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.paths import user_path
from vlmconvert.modeldir.files import MANIFEST
from vlmconvert.modeldir.manifest import read_manifest

from ..build import BuildResult, dry_run_result
from ..output.check_failed import CheckFailed
from ..planned import DEFAULT_FOLDER, PlannedBuild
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


def planned_outcome(name: str, planned: PlannedBuild) -> Outcome:
    size = sum(planned.plan.needs.output.values())
    return Outcome(name, planned.destination, "planned", size, result=dry_run_result(planned))


def refused_outcome(name: str, folder: Path | None, error: VlmconvertError) -> Outcome:
    return Outcome(name, user_path(folder or DEFAULT_FOLDER / name).absolute(), "failed", error=error)


def finished_outcome(name: str, folder: Path, ended: TimedResult) -> Outcome:
    result, seconds = ended
    if isinstance(result, BuildResult):
        return Outcome(name, folder, "built", seconds=round(seconds, 1), result=result, **recorded_figures(folder))
    quality = result.report.quality if isinstance(result, CheckFailed) else None
    top1 = round(quality.top1, 4) if quality else None
    kl = round(quality.kl, 4) if quality else None
    return Outcome(name, folder, "failed", None, round(seconds, 1), top1, kl, error=result)


def recorded_figures(folder: Path) -> dict[str, Any]:
    manifest = read_manifest(folder / MANIFEST)
    quality = manifest.checks.get("quality") or {}
    return {
        "size": sum(record.size for record in manifest.files.values()),
        "top1": quality.get("top1"),
        "kl": quality.get("kl"),
    }
