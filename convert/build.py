"""The stages of a build, in order."""

import contextlib
from dataclasses import replace
from pathlib import Path

from vlmconvert.core.cache import new_log
from vlmconvert.core.hashes import FileRecord
from vlmconvert.core.progress import Progress, Step, silent
from vlmconvert.kinds import AUTO, QUANTIZED
from vlmconvert.modeldir.directory import open_directory
from vlmconvert.modeldir.files import PAGE, weights_file
from vlmconvert.modeldir.model import Model

from .checking import check
from .compress.stage import write
from .export.tracing import tracing
from .head_start import stand_down, workers_standing_by
from .jobs import JobRunner, in_background
from .layerwise.stage import refuse_without_device
from .order import Order
from .output.finish import finish
from .output.provenance import record_weights, write_manifest
from .output.staging import StagingArea, staging
from .output.tokenizer import converting_tokenizer
from .passes.speeding import speed_up
from .passes.stage import run_passes
from .plan.model import Plan
from .plan.proof import needs_proof
from .plan.streaming import streams_first
from .plan.text import describe, describe_layerwise
from .recipe.reading import Overrides, load_recipe
from .result import BuildResult, BuiltSubmodel, build_notes, dry_run_result
from .static.precompile import precompile
from .static.stage import make_static
from .tune.compare import Comparison
from .tune.fitting import fit
from .tune.proof import prove
from .tune.search import tune
from .tune.variants import VariantStore
from .weights.fetch import fetch
from .weights.model import Weights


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
    named = None if output is None else Path(output)
    return run_build(Order(load_recipe(recipe, overrides), named, checks, engine, dry_run, force), progress)


def run_build(order: Order, progress: Progress) -> BuildResult:
    """Every build comes through here, alone or in a collection."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(workers_standing_by(dry_run=order.dry_run))
        progress(Step("Planning"))
        plan = order.plan
        order.refuse_bad_destination()
        if order.dry_run:
            return dry_run_result(order)
        _announce(plan, progress)

        staged = stack.enter_context(staging(order.destination))
        stack.enter_context(plan.source.blamed_if_changed())
        runner = JobRunner(staged.work, new_log(plan.name), progress)
        folder = staged.model

        refuse_without_device(plan, runner)
        weights = fetch(plan, runner)
        variants = VariantStore(plan, weights.folder, runner)
        proof = prove(variants) if needs_proof(plan.source) else None
        comparison = Comparison(variants)
        tuned = tune(plan, comparison)
        plan = tuned.plan

        basis = variants.in_basis(plan.language.compression.rotate)
        if plan.language.compression.rotate:
            weights = Weights(basis.source)
        tokenizer = stack.enter_context(converting_tokenizer(plan, variants.source, runner))
        hashes: dict[str, FileRecord] = {}
        if tuned.calibrated:  # tuning has traced and written it
            exported = basis.copy_out(tuned.calibrated, folder)
        else:
            with tracing(plan, weights, folder, runner) as traced:
                graphs = run_passes(plan.passes, traced.graphs(), traced.runner)
                hashes = write(plan, graphs, folder, traced.runner, merges=weights.merges)
            exported = traced.ended.result()
        plan = replace(plan, engine=exported.engine)
        changes = finish(folder, plan, tokenizer())

        held_out = None
        if plan.language.compression.layerwise:
            fitted = tuned.fitted or fit(plan, comparison, folder)
            fitted.move_into(folder)
            hashes.pop(plan.language.submodel.bin, None)
            held_out = fitted.held_out
            changes.append(fitted.note)

        changes += make_static(plan, folder, runner)
        changes += precompile(plan, folder, progress)

        edits = speed_up(plan.passes, folder, runner)
        for _, file in edits:
            hashes.pop(weights_file(file), None)
        ran = [chosen for chosen in plan.passes if not chosen.definition.is_speedup] + [chosen for chosen, _ in edits]

        model = Model(open_directory(folder, name=str(order.output)), plan.target)
        with in_background(runner, lambda _: record_weights(plan, folder, hashes)) as hashing:
            report = check(model, replace(tuned, plan=replace(plan, passes=tuple(ran))), comparison, staged, proof)

        progress(Step("Writing the manifest"))
        write_manifest(plan, report, folder, hashing.result(), held_out)
        submodels = tuple(BuiltSubmodel(*row) for row in model.submodel_table())

        _swap(order, staged)

    notes = tuple(build_notes(plan, (*exported.notes, *changes), report))
    text = describe(plan, order.output)
    return BuildResult(order.destination, text, submodels, notes, report, runner.log, order.destination / PAGE)


def _announce(plan: Plan, progress: Progress) -> None:
    quantizes = any(part.compression.weights in QUANTIZED for part in plan.submodels)
    if not quantizes or not streams_first(plan.submodels, plan.engine):
        stand_down()
    for note in plan.notes:
        progress(Step(f"Note: {note}"))
    if plan.needs.layerwise:
        progress(Step(f"Note: Layerwise rounding takes {describe_layerwise(plan)}."))


def _swap(order: Order, staged: StagingArea) -> None:
    # The page comes after the manifest: it is no part of the model, and may show private probes.
    (staged.work / PAGE).rename(staged.model / PAGE)
    order.refuse_loss()  # files may have been put there
    order.plan.source.refuse_if_changed()
    staged.swap()
    staged.failure_page.unlink(missing_ok=True)
