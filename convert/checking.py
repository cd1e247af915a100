"""The stage of a build that applies the rules to the new directory and compares it with its source."""

from dataclasses import replace
from pathlib import Path

from vlmconvert.evaluation.agreement import Thumbnails
from vlmconvert.evaluation.paths import Proof
from vlmconvert.kinds import Checks, Repair
from vlmconvert.modeldir.files import PAGE
from vlmconvert.modeldir.model import Model
from vlmconvert.validators.engine import Examination, chosen_codes
from vlmconvert.validators.options import Generating, Options
from vlmconvert.validators.report.model import Report
from vlmconvert.validators.report.page import write_page

from .output.check_failed import CheckFailed
from .output.staging import StagingArea
from .plan.model import Plan
from .tune.compare import Comparison
from .tune.search import Tuned


def check(model: Model, tuned: Tuned, comparison: Comparison, staged: StagingArea, proof: Proof | None) -> Report:
    """Also write the report's page. Raises CheckFailed."""
    plan = tuned.plan
    thumbnails: Thumbnails = {}
    options = Options(
        generating=Generating.NOT if plan.checks == Checks.STATIC else Generating.ONCE,
        trust_remote_code=plan.trust_remote_code,
        progress=comparison.runner.progress,
        log=comparison.runner.log,
        repairs_made=frozenset(Repair) - {Repair.CAP_IMAGES},
        compiling=bool(plan.target.npus),
        compare=(lambda: comparison.measure(model, thumbnails, tuned.trials))
        if plan.checks == Checks.QUALITY
        else None,
    )
    examination = Examination(model, chosen_codes(), options)
    report = replace(examination.report(), passes=tuple(chosen.name for chosen in plan.passes), proof=proof)

    page = staged.work / PAGE if report.ok else staged.failure_page
    hub_id = plan.resolved_recipe["source"].get("model")
    write_page(page, report, examination.model, thumbnails, hub_id, _adapter_name(plan))
    if not report.ok:
        raise CheckFailed(report, page)
    return report


def _adapter_name(plan: Plan) -> str | None:
    """For a page that may be passed on, and so holds no path."""
    adapter = plan.source.adapter
    if adapter is None:
        return None
    return adapter.repository.name if adapter.repository.commit else Path(adapter.repository.name).resolve().name
