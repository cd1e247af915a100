"""`vlmconvert build`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from vlmconvert.cli.display import Display
from vlmconvert.cli.shared import Command, choice, force_option, report_error, say, shell_line
from vlmconvert.core.errors import UsageError, VlmconvertError
from vlmconvert.core.wording import byte_size, table

if TYPE_CHECKING:
    from vlmconvert.convert.building import BuildResult


@click.command(cls=Command)
@click.argument("recipes", metavar="RECIPE...", nargs=-1, required=True)
@click.option("-o", "--output", type=Path, metavar="DIR", help="The model's folder; for several recipes, their parent.")
@click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Override a key of the recipe.")
@click.option("--dry-run", is_flag=True, help="Print the plan; download no weights and write nothing.")
@force_option
@click.option(
    "--checks",
    type=choice("static", "run", "quality"),
    help="Each level includes those before. Default: quality if the recipe has that section, or else run.",
)
@click.option(
    "--engine", type=choice("auto", "stream", "optimum"), default="auto", help="How to export. Default: auto."
)
def build(
    recipes: tuple[str, ...],
    output: Path | None,
    overrides: tuple[str, ...],
    dry_run: bool,
    force: bool,
    checks: str | None,
    engine: str,
) -> int:
    """Convert a model by a recipe, and check the result.

    RECIPE is a file, the name of a shipped recipe, or the vlmconvert.json of an earlier build. The result goes to
    output/NAME unless -o is given, and replaces an earlier one only once it has passed its checks.

    \b
    Example:
      vlmconvert build smolvlm-256m -o smolvlm --set submodels.language.weights=fp16
    """
    from vlmconvert.convert.building import DEFAULT_FOLDER, build_recipe
    from vlmconvert.convert.recipe.reading import load_recipe

    loaded = [load_recipe(recipe, overrides) for recipe in recipes]
    names = [recipe.name.casefold() for recipe in loaded]
    if twice := [name for name in names if names.count(name) > 1]:
        raise UsageError(
            f"Two recipes are called {twice[0]}, and would share a folder.", "Rename one, or build them apart."
        )
    status = 0
    for recipe in loaded:
        folder = output / recipe.name if output and len(loaded) > 1 else output
        try:
            with Display(lasting=not dry_run) as display:
                result = build_recipe(
                    recipe, folder, checks=checks, engine=engine, dry_run=dry_run, force=force, progress=display
                )
            say(result.plan if dry_run else _summary(result, folder or DEFAULT_FOLDER / recipe.name))
        except VlmconvertError as error:  # one failure does not stop the rest
            status = max(status, report_error(error))
    return status


def _summary(result: "BuildResult", folder: Path) -> str:
    from vlmconvert.validators.formats import detail_lines, tally
    from vlmconvert.validators.ovms import serve_command
    from vlmconvert.validators.page import PAGE

    assert result.report
    total = sum(path.stat().st_size for path in result.directory.rglob("*") if path.is_file())
    rows = [(submodel.name, byte_size(submodel.size), submodel.format) for submodel in result.submodels]
    serve = serve_command(str(result.directory), result.directory.name)
    command = ["vlmconvert", "run", str(folder), "--image", "photo.jpg", "--prompt", "What is in the picture?"]
    return "\n".join(
        [
            f"Built {folder} ({byte_size(total)}) for {result.report.runtime} on {result.report.device.upper()}",
            *(f"  {line}" for line in table(rows)),
            *(f"note: {note}" for note in result.notes),
            *detail_lines(result.report),
            tally(result.report),
            f"Report: {folder / PAGE}",
            f"Next: {shell_line(command)}",
            f"Serve: {shell_line(serve)}"
            if result.report.runtime == "ovms"
            else f"Code: {shell_line(['vlmconvert', 'usage', str(folder)])}",
        ]
    )
