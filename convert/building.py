"""The stages of a build, in order."""

import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from vlmconvert.convert import optimum_engine, repairs
from vlmconvert.convert.export.merge_job import Merge
from vlmconvert.convert.export.static_job import MakeStatic
from vlmconvert.convert.finishing import write_manifest, write_runtime_files
from vlmconvert.convert.jobs import Workshop
from vlmconvert.convert.plan.describing import describe
from vlmconvert.convert.plan.making import make_plan
from vlmconvert.convert.plan.model import Plan
from vlmconvert.convert.plan.needs import estimate_needs, refuse_without_disk
from vlmconvert.convert.recipe.reading import Recipe, load_recipe
from vlmconvert.convert.source.gathering import adapter_folder, gather
from vlmconvert.convert.staging import check_destination, staging
from vlmconvert.convert.stream import engine as stream_engine
from vlmconvert.convert.stream.template import Unstreamable
from vlmconvert.core.cache import new_log
from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.manifest import FileRecord
from vlmconvert.core.progress import Progress, Step, silent
from vlmconvert.core.toolchains import provide, with_openvino, with_peft
from vlmconvert.core.wording import listed
from vlmconvert.validators.directory import ModelDirectory, open_directory, weights_file
from vlmconvert.validators.engine import chosen_codes, examine
from vlmconvert.validators.formats import finding_lines
from vlmconvert.validators.report import Report
from vlmconvert.validators.static_set import StaticShapes
from vlmconvert.validators.subject import Options, Subject
from vlmconvert.validators.target import release
from vlmconvert.validators.weights import describe_formats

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


class CheckFailed(VlmconvertError):
    """The new model failed a check, so it was discarded and any earlier output kept. `report` has the findings."""

    def __init__(self, report: Report) -> None:
        lines = [line for finding in report.errors for line in finding_lines(finding)]
        super().__init__("\n".join(["The new model failed its checks. Any earlier output is as it was.", *lines]))
        self.report = report

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return CheckFailed, (self.report,)


def build(
    recipe: str | Path,
    output: str | Path | None = None,
    *,
    overrides: Mapping[str, object] | Iterable[str] = (),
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
    destination = Path(output) if output is not None else DEFAULT_FOLDER / loaded.name
    return build_recipe(
        loaded, destination, checks=checks, engine=engine, dry_run=dry_run, force=force, progress=progress
    )


def build_recipe(
    recipe: Recipe, output: Path, *, checks: str | None, engine: str, dry_run: bool, force: bool, progress: Progress
) -> BuildResult:
    progress(Step("Planning"))
    plan, destination = make_plan(recipe, checks, engine), output.expanduser().resolve()
    check_destination(destination, plan.local_paths, force=force)
    refuse_without_disk(plan, destination)
    if dry_run:
        planned = (
            BuiltSubmodel(p.submodel.name, str(p.compression), plan.needs.output[p.submodel.name])
            for p in plan.submodels
        )
        return BuildResult(destination, describe(plan, output), tuple(planned), plan.notes)

    for note in plan.notes:
        progress(Step(f"Note: {note}"))
    with staging(destination) as stage:
        workshop = Workshop(stage.work, new_log(plan.name), progress)
        changes: list[str] = []
        plan, hashed = _export(plan, stage.model, workshop, changes)
        changes += _make_static(plan, stage.model, workshop)
        write_runtime_files(stage.model, plan.target)
        directory = open_directory(stage.model)
        directory.name = str(output)
        report = _check(plan, directory, workshop)
        progress(Step("Writing the manifest"))
        write_manifest(plan, report, stage.model, hashed)
        submodels = tuple(_as_built(plan, directory))
        check_destination(destination, plan.local_paths, force=force)  # files may have been put there meanwhile
        stage.swap()
    return BuildResult(destination, describe(plan, output), submodels, tuple(changes), report, workshop.log)


def _export(plan: Plan, model: Path, workshop: Workshop, notes: list[str]) -> tuple[Plan, dict[str, FileRecord]]:
    """Write the submodels and the tokenizer. Returns the plan with the engine that did it, and the hashes at hand."""
    family, source = plan.source.family, workshop.folder / "source"
    for toolchain in (plan.toolchain, with_openvino(plan.toolchain, release(plan.target.runtime_version or ""))):
        provide(toolchain, workshop.progress)  # before the download, since it may be refused
    gather(plan.source, source, plan.toolchain.transformers, workshop.progress)
    if plan.source.adapter:
        request = Merge(source, adapter_folder(source), plan.source.dtype, family.remote_code)
        workshop.run("export.merge_job:merge", request, "Merging the adapter", with_peft(plan.toolchain))

    def finish_text(workshop: Workshop) -> None:
        notes.extend([*repairs.flatten_preprocessor(model, plan.target), *repairs.align_templates(model)])
        repairs.convert_tokenizer(model, plan.target, plan.toolchain, workshop, trusted=plan.trust_remote_code)
        notes.extend(repairs.fit_prompts(model, plan.target, is_building=True))

    if plan.engine == "stream":
        try:
            return plan, stream_engine.export(plan, source, model, workshop, finish_text)
        except Unstreamable as reason:
            if not plan.may_fall_back:
                raise VlmconvertError(
                    f"The weights cannot be streamed, because {reason}.", "Leave --engine out."
                ) from reason
            notes[:] = [f"The optimum engine was used, because {reason}."]
            workshop.progress(Step(notes[0]))
            shutil.rmtree(model)
            model.mkdir()
            plan = replace(
                plan, engine="optimum", needs=estimate_needs(plan.source, plan.submodels, plan.checks, "optimum")
            )
            refuse_without_disk(plan, model)
    optimum_engine.export(plan, source, model, workshop)
    finish_text(workshop)
    return plan, {}


def _make_static(plan: Plan, model: Path, workshop: Workshop) -> list[str]:
    names, target, family = tuple(p.submodel.name for p in plan.submodels if p.static), plan.target, plan.source.family
    if not names:
        return []
    assert target.max_prompt_len and target.min_response_len and family.imaging
    shapes = StaticShapes(target.typical_image, target.max_prompt_len, target.min_response_len)
    in_place = tuple(name for name in names if name == "vision_embeddings" and family.imaging.one_tile and target.genai)
    request = MakeStatic(model, family, Subject(open_directory(model), target).settings, shapes, names, in_place)
    workshop.run("export.static_job:make_static", request, "Making the static graphs")
    replaced = f" The static {listed(in_place)} replaces the dynamic one." if in_place else ""
    return [f"Static graphs of {listed(names)} are written; `vlmconvert run --static` uses them.{replaced}"]


def _check(plan: Plan, directory: ModelDirectory, workshop: Workshop) -> Report:
    options = Options(
        run="no" if plan.checks == "static" else "once",
        trust_remote_code=plan.trust_remote_code,
        progress=workshop.progress,
        log=workshop.log,
    )
    report = examine(Subject(directory, plan.target, options), chosen_codes())
    if not report.ok:
        raise CheckFailed(report)
    return report


def _as_built(plan: Plan, directory: ModelDirectory) -> Iterable[BuiltSubmodel]:
    for submodel in (part.submodel for part in plan.submodels if part.submodel.xml in directory.sizes):
        size = directory.sizes[submodel.xml] + directory.sizes[weights_file(submodel.xml)]
        yield BuiltSubmodel(submodel.name, describe_formats(directory.graph(submodel.xml)), size)
