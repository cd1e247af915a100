"""The stages of a build, in order."""

from dataclasses import dataclass, replace
from pathlib import Path

from vlmconvert.core.cache import new_log
from vlmconvert.core.progress import Progress, Step, silent
from vlmconvert.core.wording import listed
from vlmconvert.kinds import AUTO, FOUR_BITS, QUANTIZED, Checks, Repair
from vlmconvert.modeldir.directory import open_directory
from vlmconvert.modeldir.files import PAGE
from vlmconvert.modeldir.model import Model
from vlmconvert.validators.engine import Examination, chosen_codes
from vlmconvert.validators.options import Generating, Options
from vlmconvert.validators.report.model import Report
from vlmconvert.validators.report.page import write_page

from .export.tracing import export
from .head_start import INSPECTING, STREAMING, ready_for, stand_down
from .jobs import JobRunner, in_background
from .layerwise.stage import refuse_without_device
from .output.check_failed import CheckFailed
from .output.finish import finish
from .output.provenance import record_weights, write_manifest
from .output.staging import StagingArea, check_destination, staging
from .output.tokenizer import converting_tokenizer
from .plan.layerwise import unfit_source
from .plan.model import Plan
from .plan.streaming import streams_first
from .plan.text import describe, describe_layerwise
from .planned import PlannedBuild, plan_build, refuse_bad_destination
from .recipe.reading import Overrides, load_recipe
from .static.precompile import precompile
from .static.stage import make_static
from .tune.compare import Comparison, Measured
from .tune.fitting import fit
from .tune.search import Tuned, tune
from .tune.variants import VariantStore
from .weights.fetch import fetch
from .weights.model import Weights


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


def build(
    recipe: str | Path,
    output: str | Path | None = None,
    *,
    overrides: Overrides = (),
    checks: str | None = None,
    engine: str = AUTO,
    dry_run: bool = False,
    force: bool = False,
    progress: Progress = silent,
) -> BuildResult:
    """Build a recipe, a shipped recipe's name or a manifest into `output`, by default `output/<name>`.

    `overrides` are `"key=value"` strings or a mapping from dotted keys. Raises UsageError (or its RecipeError) for
    what is refused before the start, CheckFailed for a model that fails a check, and otherwise VlmconvertError.
    """
    loaded = load_recipe(recipe, overrides)
    progress(Step("Planning"))
    named = None if output is None else Path(output)
    with ready_for(STREAMING, dry_run=dry_run), ready_for(INSPECTING, dry_run=dry_run):
        planned = plan_build(loaded, named, checks=checks, engine=engine, force=force)
        return dry_run_result(planned) if dry_run else run_build(planned, progress)


def dry_run_result(planned: PlannedBuild) -> BuildResult:
    plan = planned.plan
    refuse_bad_destination(planned)
    submodels = (
        BuiltSubmodel(p.submodel.name, AUTO if p.ladder else str(p.compression), plan.needs.output[p.submodel.name])
        for p in plan.submodels
    )
    return BuildResult(planned.destination, describe(plan, planned.output), tuple(submodels), plan.notes)


def run_build(planned: PlannedBuild, progress: Progress) -> BuildResult:
    plan = planned.plan
    quantizes = any(part.compression.weights in QUANTIZED for part in plan.submodels)
    if not quantizes or not streams_first(plan.submodels, plan.engine):
        stand_down()
    refuse_bad_destination(planned)
    for note in plan.notes:
        progress(Step(f"Note: {note}"))
    if plan.needs.layerwise:
        progress(Step(f"Note: Layerwise rounding takes {describe_layerwise(plan)}."))

    with staging(planned.destination) as staged, plan.source.blamed_if_changed():
        runner = JobRunner(staged.work, new_log(plan.name), progress)
        folder = staged.model

        refuse_without_device(plan, runner)
        weights = fetch(plan, runner)
        variants = VariantStore(plan, weights.folder, runner)
        comparison = Comparison(variants)
        tuned = tune(plan, comparison)
        plan = tuned.plan

        basis = variants.in_basis(plan.language.compression.rotate)
        if plan.language.compression.rotate:
            weights = Weights(basis.source)
        with converting_tokenizer(plan, variants.source, runner) as tokenizer:
            if tuned.calibrated:
                exported = basis.copy_out(tuned.calibrated, folder)
            else:
                exported = export(plan, weights, folder, runner)
            plan = replace(plan, engine=exported.engine)
            with in_background(runner, lambda _: record_weights(plan, folder, exported.hashes)) as hashing:
                changes = finish(folder, plan.source.family, plan.target, tokenizer())
                hashes = hashing.result()

        held_out = None
        if plan.language.compression.layerwise:
            fitted = tuned.fitted or fit(plan, comparison, folder)
            hashes = hashes | fitted.move_into(folder)
            held_out = fitted.held_out
            changes.append(fitted.note)

        changes += make_static(plan, folder, runner)
        changes += precompile(plan, folder, progress)

        model = Model(open_directory(folder, name=str(planned.output)), plan.target)
        report = _check(model, tuned, comparison, staged)

        progress(Step("Writing the manifest"))
        write_manifest(plan, report, folder, hashes, held_out)
        submodels = tuple(BuiltSubmodel(*row) for row in model.submodel_table())

        _swap(planned, staged)

    notes = (*_source_lines(plan), *exported.notes, *changes, *_unmeasured_loss(plan, report))
    text = describe(plan, planned.output)
    return BuildResult(planned.destination, text, submodels, notes, report, runner.log, planned.destination / PAGE)


def _check(model: Model, tuned: Tuned, comparison: Comparison, staged: StagingArea) -> Report:
    """Apply the rules and write the report's page. Raises CheckFailed."""
    plan = tuned.plan
    options = Options(
        generating=Generating.NOT if plan.checks == Checks.STATIC else Generating.ONCE,
        trust_remote_code=plan.trust_remote_code,
        progress=comparison.runner.progress,
        log=comparison.runner.log,
        repairs_made=frozenset(Repair) - {Repair.CAP_IMAGES},
        compiling=bool(plan.target.npus),
    )
    examination = Examination(model, chosen_codes(), options)
    examination.check()
    measured = Measured()
    if plan.checks == Checks.QUALITY and examination.wants_quality:
        measured = comparison.measure(model, tuned.trials)
    report = examination.report(measured.quality)

    page = staged.work / PAGE if report.ok else staged.failure_page
    hub_id = plan.resolved_recipe["source"].get("model")
    write_page(page, report, examination.model, measured.thumbnails, hub_id, _adapter_name(plan))
    if not report.ok:
        raise CheckFailed(report, page)
    return report


def _swap(planned: PlannedBuild, staged: StagingArea) -> None:
    # The page comes after the manifest: it is no part of the model, and may show private probes.
    (staged.work / PAGE).rename(staged.model / PAGE)
    check_destination(planned.destination, planned.inputs, force=planned.force)  # files may have been put there
    planned.plan.source.refuse_if_changed()
    staged.swap()
    staged.failure_page.unlink(missing_ok=True)


def _adapter_name(plan: Plan) -> str | None:
    """For a page that may be passed on, and so holds no path."""
    adapter = plan.source.adapter
    if adapter is None:
        return None
    return adapter.repository.name if adapter.repository.commit else Path(adapter.repository.name).resolve().name


def _unmeasured_loss(plan: Plan, report: Report) -> list[str]:
    compression = plan.language.compression
    if compression.weights not in FOUR_BITS or compression.is_calibrated or compression.layerwise or report.quality:
        return []
    if packing := plan.source.stored.packing:
        return [f"The source was already quantized ({packing}), and what that loses was not measured."]
    remedy = ", and `layerwise: true` loses less" if unfit_source(plan.source) is None else ""
    return [
        f"The language model uses plain rounding to {compression.weights}, and what that loses was not measured. "
        f"`--checks quality` measures it{remedy}."
    ]


def _source_lines(plan: Plan) -> list[str]:
    adapter = plan.source.adapter
    lines = [f"Merged the adapter {adapter}."] if adapter else []
    if licences := plan.source.licence_files:
        lines.append(f"Copied the source's {listed(licences, most=20)}.")
    return [*lines, *plan.source.notes]
