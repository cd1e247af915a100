"""The stages of a build, in order."""

from dataclasses import dataclass
from pathlib import Path

from vlmconvert.core.cache import new_log
from vlmconvert.core.own_pages import seal_page
from vlmconvert.core.paths import user_path
from vlmconvert.core.progress import Progress, Step, silent
from vlmconvert.core.wording import listed
from vlmconvert.modeldir.directory import open_directory
from vlmconvert.modeldir.static_set import StaticShapes
from vlmconvert.validators.engine import chosen_codes, examine
from vlmconvert.validators.report.model import Report
from vlmconvert.validators.report.page import PAGE, write_page
from vlmconvert.validators.subject import Options, Subject

from .jobs import Workshop
from .output.check_failed import CheckFailed
from .output.provenance import write_manifest, write_runtime_files
from .output.staging import check_destination, refuse_other_model, staging
from .plan.model import Plan
from .plan.needs import refuse_without_disk
from .plan.planner import make_plan
from .plan.text import describe
from .recipe.reading import Overrides, Recipe, load_recipe
from .static.static_job import MakeStatic
from .tune.compare import Comparison
from .tune.search import export_recovering
from .tune.variants import Workbench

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
class Order:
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
    engine: str = "auto",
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
    order = plan_order(loaded, None if output is None else Path(output), checks=checks, engine=engine, force=force)
    return rehearse(order) if dry_run else carry_out(order, progress)


def plan_order(recipe: Recipe, named: Path | None, *, checks: str | None, engine: str, force: bool) -> Order:
    output = named or DEFAULT_FOLDER / recipe.name
    plan = make_plan(recipe, checks, engine)
    inputs = (*plan.local_paths, *filter(None, [recipe.file]))
    return Order(plan, output, user_path(output).resolve(), force, inputs, is_named=named is not None)


def refuse_bad_destination(order: Order) -> None:
    plan, destination = order.plan, order.destination
    check_destination(destination, order.inputs, force=order.force)
    if not order.is_named and not order.force:
        refuse_other_model(destination, plan.resolved_recipe["source"].get("model"), plan.source.model_type)
    refuse_without_disk(plan, destination)


def rehearse(order: Order) -> BuildResult:
    plan = order.plan
    refuse_bad_destination(order)
    planned = (
        BuiltSubmodel(p.submodel.name, "auto" if p.ladder else str(p.compression), plan.needs.output[p.submodel.name])
        for p in plan.submodels
    )
    return BuildResult(order.destination, describe(plan, order.output), tuple(planned), plan.notes)


def carry_out(order: Order, progress: Progress) -> BuildResult:
    plan, output, destination, force = order.plan, order.output, order.destination, order.force
    refuse_bad_destination(order)
    for note in plan.notes:
        progress(Step(f"Note: {note}"))
    with staging(destination) as stage, plan.source.blamed_if_changed():
        workshop = Workshop(stage.work, new_log(plan.name), progress)
        changes: list[str] = []
        comparison = Comparison(Workbench(plan, workshop))
        plan, hashed = export_recovering(comparison, stage.model, changes)
        changes[:0] = _source_lines(plan)
        changes += _make_static(plan, stage.model, workshop)
        write_runtime_files(stage.model, plan.target)
        directory = open_directory(stage.model)
        directory.name = str(output)
        subject = Subject(directory, plan.target, _options(plan, comparison))
        report = examine(subject, chosen_codes())
        page = stage.work / PAGE if report.ok else stage.failure_page
        hub_id = plan.resolved_recipe["source"].get("model")
        write_page(page, report, subject, comparison.thumbnails(report.quality), hub_id, _adapter_name(plan))
        seal_page(page)
        if not report.ok:
            raise CheckFailed(report, page)
        progress(Step("Writing the manifest"))
        write_manifest(plan, report, stage.model, hashed)
        page.rename(stage.model / PAGE)  # after the manifest: it is no part of the model, and may show private probes
        submodels = tuple(BuiltSubmodel(*row) for row in subject.submodel_table())
        check_destination(destination, order.inputs, force=force)  # files may have been put there meanwhile
        plan.source.refuse_if_changed()
        stage.swap()
        stage.failure_page.unlink(missing_ok=True)
    described = describe(plan, output)
    return BuildResult(destination, described, submodels, tuple(changes), report, workshop.log, destination / PAGE)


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


def _make_static(plan: Plan, model: Path, workshop: Workshop) -> list[str]:
    names, target, family = tuple(p.submodel.name for p in plan.submodels if p.static), plan.target, plan.source.family
    if not names:
        return []
    assert target.max_prompt_len and target.min_response_len and family.imaging
    shapes = StaticShapes(target.typical_image, target.max_prompt_len, target.min_response_len)
    in_place = tuple(name for name in names if name == "vision_embeddings" and family.imaging.one_tile and target.genai)
    request = MakeStatic(model, family, Subject(open_directory(model), target).settings, shapes, names, in_place)
    workshop.run("static.static_job:make_static", request, "Making the static graphs")
    replaced = f" The static {listed(in_place)} replaces the dynamic one." if in_place else ""
    return [f"Static graphs of {listed(names)} are written; `vlmconvert run --static` uses them.{replaced}"]


def _options(plan: Plan, comparison: Comparison) -> Options:
    return Options(
        run="no" if plan.checks == "static" else "once",
        trust_remote_code=plan.trust_remote_code,
        progress=comparison.workshop.progress,
        log=comparison.workshop.log,
        compare=comparison if plan.checks == "quality" else None,
    )
