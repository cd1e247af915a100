"""What a build returns."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from vlmconvert.core.wording import listed
from vlmconvert.kinds import AUTO, FOUR_BITS
from vlmconvert.validators.report.model import Report

from .order import Order
from .plan.layerwise import unfit_source
from .plan.model import Plan
from .plan.text import describe


@dataclass(frozen=True)
class BuiltSubmodel:
    name: str
    format: str
    """As read back from the graph. In a dry run, as planned."""
    size: int


@dataclass(frozen=True)
class BuildResult:
    directory: Path
    plan: str
    """The text that `--dry-run` prints."""
    submodels: tuple[BuiltSubmodel, ...]
    notes: tuple[str, ...] = ()
    report: Report | None = None
    """None after a dry run."""
    log: Path | None = None
    page: Path | None = None
    """The report as HTML."""


def dry_run_result(order: Order) -> BuildResult:
    plan = order.plan
    submodels = (
        BuiltSubmodel(p.submodel.name, AUTO if p.ladder else str(p.compression), plan.needs.output[p.submodel.name])
        for p in plan.submodels
    )
    return BuildResult(order.destination, describe(plan, order.output), tuple(submodels), plan.notes)


def build_notes(plan: Plan, changes: Iterable[str], report: Report) -> Iterator[str]:
    if adapter := plan.source.adapter:
        yield f"Merged the adapter {adapter}."
    if licences := plan.source.licence_files:
        yield f"Copied the source's {listed(licences, most=20)}."
    yield from plan.source.notes
    yield from changes
    compression = plan.language.compression
    if compression.weights not in FOUR_BITS or compression.is_calibrated or compression.layerwise or report.quality:
        return
    if packing := plan.source.stored.packing:
        yield f"The source was already quantized ({packing}), and what that loses was not measured."
        return
    remedy = ", and `layerwise: true` loses less" if unfit_source(plan.source) is None else ""
    yield (
        f"The language model uses plain rounding to {compression.weights}, and what that loses was not measured. "
        f"`--checks quality` measures it{remedy}."
    )
