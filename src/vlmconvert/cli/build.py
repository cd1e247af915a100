"""`vlmconvert build`."""

import json
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from vlmconvert.cli.display import Display
from vlmconvert.cli.shared import Command, choice, format_option, report_error, say, shell_line
from vlmconvert.core.wording import byte_size, table
from vlmconvert.kinds import AUTO, Checks, Engine, Runtime

if TYPE_CHECKING:
    from vlmconvert.convert.collection.outcome import Outcome
    from vlmconvert.convert.result import BuildResult


@click.command(cls=Command)
@click.argument("recipes", metavar="RECIPE...", nargs=-1, required=True)
@click.option(
    "-o", "--output", type=Path, metavar="DIR", help="The model's folder; for several or a matrix, their parent."
)
@click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Override a key of the recipe.")
@click.option("--dry-run", is_flag=True, help="Print the plan; download no weights and write nothing.")
@click.option("--rebuild", is_flag=True, help="Build even the outputs that are up to date.")
@click.option("--force", is_flag=True, help="Rebuild, and replace a folder even if it has files of your own.")
@click.option(
    "--checks",
    type=choice(*Checks),
    help="Each level includes those before. Default: quality if the recipe has that section, or else run.",
)
@click.option("--engine", type=choice(AUTO, *Engine), default=AUTO, help="How to export. Default: auto.")
@click.option("-j", "--jobs", type=click.IntRange(1), metavar="N", help="Builds at once, as memory allows. Default: 1.")
@click.option("--scheduler", metavar="ADDRESS", help="Build on this Dask cluster, which must share the folders.")
@click.option("--show-skipped", is_flag=True, help="Say why each check was skipped.")
@format_option("json")
def build(
    recipes: tuple[str, ...],
    output: Path | None,
    overrides: tuple[str, ...],
    form: str,
    rebuild: bool,
    show_skipped: bool,
    jobs: int | None,
    scheduler: str | None,
    **options: Any,
) -> int:
    """Convert a model by a recipe, and check the result.

    RECIPE is a file, the name of a shipped recipe, or the vlmconvert.json of an earlier build. The result goes to
    output/NAME unless -o is given, and replaces an earlier one only once it has passed its checks. With several
    recipes or a matrix, outputs that are up to date are skipped.

    \b
    Example:
      vlmconvert build smolvlm-256m -o smolvlm --set submodels.language.weights=fp16
      vlmconvert build collection.yaml -o models --jobs 2
    """
    from vlmconvert.convert.head_start import STREAMING, workers_standing_by

    # Before the imports below, which take about as long as that worker's.
    click.get_current_context().with_resource(workers_standing_by([STREAMING], dry_run=options["dry_run"]))

    from vlmconvert.convert.collection.build_all import build_orders, load_all
    from vlmconvert.convert.collection.outcome import outcome_of
    from vlmconvert.convert.collection.task import timed_build
    from vlmconvert.convert.order import Order

    loaded = load_all(recipes, overrides)
    is_one = len(loaded) == 1 and not loaded[0].is_variant
    orders = [Order(recipe, output / recipe.name if output and not is_one else output, **options) for recipe in loaded]
    outcomes: tuple[Outcome, ...]
    with Display(lasting=not options["dry_run"]) as display:
        if is_one and not scheduler:
            outcomes = (outcome_of(orders[0], timed_build(orders[0], display)),)
        else:
            outcomes = build_orders(orders, rebuild=rebuild or is_one, jobs=jobs, scheduler=scheduler, progress=display)
        display.close(finished=not any(outcome.error for outcome in outcomes))
    for order, outcome in zip(orders, outcomes, strict=True):
        if outcome.error:
            if not is_one:
                say(f"{outcome.name} failed:", err=True)
            report_error(outcome.error)
        elif outcome.result and form == "text":
            if order.dry_run:
                say(outcome.result.plan, wrap=True)
            else:
                _summarize(outcome.result, order.output, show_skipped=show_skipped)
            if not is_one:
                say("")
    status = max(outcome.error.exit_code if outcome.error else 0 for outcome in outcomes)
    if form == "json":
        say(json.dumps({"ok": not status, "builds": [outcome.to_dict() for outcome in outcomes]}, indent=2))
    elif not is_one:
        say(_table(outcomes))
    return status


def _table(outcomes: "tuple[Outcome, ...]") -> str:
    def cell(value: float | None, shown: Callable[[float], str]) -> str:
        return "" if value is None else shown(value)

    rows = [
        (
            o.name,
            "up to date" if o.status == "skipped" else o.status,
            cell(o.size, byte_size),
            cell(o.seconds, "{:.0f} s".format),
            cell(o.top1, "{:.3f}".format),
            cell(o.kl, "{:.4f}".format),
        )
        for o in outcomes
    ]
    counts = Counter(outcome.status for outcome in outcomes)
    total = ", ".join(f"{count} {status}" for status, count in counts.items())
    return "\n".join([*table([("name", "status", "size", "time", "top-1", "KL"), *rows]), total])


def _summarize(result: "BuildResult", folder: Path, *, show_skipped: bool) -> None:
    from vlmconvert.modeldir.files import PAGE
    from vlmconvert.modeldir.ovms import serve_command
    from vlmconvert.validators.report.text import summary_lines
    from vlmconvert.validators.report.verdict import verdict

    assert result.report
    total = sum(path.stat().st_size for path in result.directory.rglob("*") if path.is_file() and path.name != PAGE)
    rows = [(submodel.name, byte_size(submodel.size), submodel.format) for submodel in result.submodels]
    serve = serve_command(str(result.directory), result.directory.name)
    command = ["vlmconvert", "run", str(folder), "--image", "photo.jpg", "--prompt", "What is in the image?"]
    lines = [
        f"Built {folder} ({byte_size(total)}) for {result.report.runtime} on {result.report.device.upper()}",
        *(f"  {line}" for line in table(rows)),
        *(f"note: {note}" for note in result.notes),
        *summary_lines(result.report, show_skipped=show_skipped),
        f"Verdict: {verdict(result.report)}",
    ]
    say("\n".join(lines), wrap=True)
    # These are there to be copied, so they stay on one line.
    say(f"Report: {folder / PAGE}")
    say(f"Next: {shell_line(command)}")
    if result.report.runtime == Runtime.OVMS:
        say(f"Serve: {shell_line(serve)}")
    else:
        say(f"Code: {shell_line(['vlmconvert', 'usage', str(folder)])}")
