"""The stages of a build, in order."""

from dataclasses import dataclass
from pathlib import Path

from vlmconvert.core.cache import new_log
from vlmconvert.core.own_pages import seal_page
from vlmconvert.core.paths import user_path
from vlmconvert.core.progress import Progress, Step, silent
from vlmconvert.core.wording import listed
from vlmconvert.families import Role
from vlmconvert.kinds import AUTO, Checks
from vlmconvert.modeldir.directory import open_directory
from vlmconvert.modeldir.files import PAGE
from vlmconvert.modeldir.static_set import StaticShapes
from vlmconvert.validators.engine import chosen_codes, examine
from vlmconvert.validators.report.model import Report
from vlmconvert.validators.report.page import write_page
from vlmconvert.validators.subject import Options, Subject

from .jobs import JobRunner
from .output.check_failed import CheckFailed
from .output.provenance import write_manifest
from .output.small_files import write_runtime_files
from .output.staging import check_destination, refuse_other_model, staging
from .plan.model import Plan
from .plan.needs import refuse_without_disk
from .plan.planner import make_plan
from .plan.text import describe
from .recipe.reading import Overrides, Recipe, load_recipe
from .static.static_job import MakeStatic, make_static
from .tune.compare import Comparison
from .tune.search import export_recovering
from .tune.variants import VariantStore

DEFAULT_FOLDER = Path("output")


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
    planned = plan_build(loaded, None if output is None else Path(output), checks=checks, engine=engine, force=force)
    return dry_run_result(planned) if dry_run else run_build(planned, progress)


def plan_build(recipe: Recipe, named: Path | None, *, checks: str | None, engine: str, force: bool) -> PlannedBuild:
    output = named or DEFAULT_FOLDER / recipe.name
    plan = make_plan(recipe, checks, engine)
    inputs = (*plan.local_paths, *filter(None, [recipe.file]))
    return PlannedBuild(plan, output, user_path(output).resolve(), force, inputs, is_named=named is not None)


def refuse_bad_destination(planned: PlannedBuild) -> None:
    plan, destination = planned.plan, planned.destination
    check_destination(destination, planned.inputs, force=planned.force)
    if not planned.is_named and not planned.force:
        refuse_other_model(destination, plan.resolved_recipe["source"].get("model"), plan.source.model_type)
    refuse_without_disk(plan, destination)


def dry_run_result(planned: PlannedBuild) -> BuildResult:
    plan = planned.plan
    refuse_bad_destination(planned)
    submodels = (
        BuiltSubmodel(p.submodel.name, AUTO if p.ladder else str(p.compression), plan.needs.output[p.submodel.name])
        for p in plan.submodels
    )
    return BuildResult(planned.destination, describe(plan, planned.output), tuple(submodels), plan.notes)


def run_build(planned: PlannedBuild, progress: Progress) -> BuildResult:
    plan, output, destination, force = planned.plan, planned.output, planned.destination, planned.force
    refuse_bad_destination(planned)
    for note in plan.notes:
        progress(Step(f"Note: {note}"))
    with staging(destination) as staged, plan.source.blamed_if_changed():
        runner = JobRunner(staged.work, new_log(plan.name), progress)
        changes: list[str] = []
        comparison = Comparison(VariantStore(plan, runner))
        plan, hashed = export_recovering(comparison, staged.model, changes)
        changes[:0] = _source_lines(plan)
        changes += _make_static(plan, staged.model, runner)
        write_runtime_files(staged.model, plan.target)
        directory = open_directory(staged.model)
        directory.name = str(output)
        subject = Subject(directory, plan.target, _options(plan, comparison))
        report = examine(subject, chosen_codes())
        page = staged.work / PAGE if report.ok else staged.failure_page
        hub_id = plan.resolved_recipe["source"].get("model")
        write_page(page, report, subject, comparison.thumbnails(report.quality), hub_id, _adapter_name(plan))
        seal_page(page)
        if not report.ok:
            raise CheckFailed(report, page)
        progress(Step("Writing the manifest"))
        write_manifest(plan, report, staged.model, hashed)
        page.rename(staged.model / PAGE)  # after the manifest: it is no part of the model, and may show private probes
        submodels = tuple(BuiltSubmodel(*row) for row in subject.submodel_table())
        check_destination(destination, planned.inputs, force=force)  # files may have been put there meanwhile
        plan.source.refuse_if_changed()
        staged.swap()
        staged.failure_page.unlink(missing_ok=True)
    described = describe(plan, output)
    return BuildResult(destination, described, submodels, tuple(changes), report, runner.log, destination / PAGE)


def _adapter_name(plan: Plan) -> str | None:
    """For a page that may be passed on, and so holds no path."""
    adapter = plan.source.adapter
    if adapter is None:
        return None
    return adapter.repository.name if adapter.repository.commit else Path(adapter.repository.name).resolve().name


def _source_lines(plan: Plan) -> list[str]:
    adapter = plan.source.adapter
    lines = [f"Merged the adapter {adapter}."] if adapter else []
    if licences := plan.source.licence_files:
        lines.append(f"Carried the source's {listed(licences, most=20)}.")
    return [*lines, *plan.source.notes]


def _make_static(plan: Plan, model: Path, runner: JobRunner) -> list[str]:
    names, target, family = tuple(p.submodel.name for p in plan.submodels if p.static), plan.target, plan.source.family
    if not names:
        return []
    assert target.max_prompt_len and target.min_response_len and family.imaging
    shapes = StaticShapes(target.typical_image, target.max_prompt_len, target.min_response_len)
    in_place = tuple(name for name in names if name == Role.VISION and family.imaging.one_tile and target.genai)
    request = MakeStatic(model, family, Subject(open_directory(model), target).settings, shapes, names, in_place)
    runner.run(make_static, request, "Making the static graphs")
    replaced = f" The static {listed(in_place)} replaces the dynamic one." if in_place else ""
    return [f"Static graphs of {listed(names)} are written; `vlmconvert run --static` uses them.{replaced}"]


def _options(plan: Plan, comparison: Comparison) -> Options:
    return Options(
        run="no" if plan.checks == Checks.STATIC else "once",
        trust_remote_code=plan.trust_remote_code,
        progress=comparison.runner.progress,
        log=comparison.runner.log,
        compare=comparison if plan.checks == Checks.QUALITY else None,
    )
