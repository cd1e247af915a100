"""`vlmconvert init` and `vlmconvert recipes`."""

from pathlib import Path

import click

from vlmconvert.cli.shared import DEVICE, Command, say
from vlmconvert.core.errors import UsageError, did_you_mean
from vlmconvert.core.paths import exists, refuse_link_loop
from vlmconvert.core.wording import table


@click.command(cls=Command)
@click.argument("model")
@click.option("--device", type=DEVICE, default="cpu", help="Default: cpu.")
@click.option("--base", metavar="MODEL", help="For a fine-tune that lacks its processor files: the model it came from.")
@click.option("--adapter", metavar="DIR", help="A LoRA adapter to merge into MODEL: a folder or a Hub id.")
@click.option("-o", "--output", type=Path, metavar="FILE", help="Default: standard output.")
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
def init(model: str, device: str, base: str | None, adapter: str | None, output: Path | None, force: bool) -> None:
    """Write a commented recipe that is fitted to a model.

    MODEL is a Hub id, a Hub address or a folder. If it is a LoRA adapter, the model that it names is
    taken. No weights are downloaded.

    \b
    Example:
      vlmconvert init Qwen/Qwen2.5-VL-3B-Instruct --device npu -o qwen.yaml
    """
    from vlmconvert.convert.init import starter_recipe

    if output:
        refuse_link_loop(output)
    if output and exists(output) and not force:
        raise UsageError(f"{output} exists.", "Name another file, or pass --force to replace it.")
    text = starter_recipe(model, device, output.parent if output else Path(), base, adapter)
    if output is None:
        say(text, end="")
        return
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_bytes(text.encode())
    except OSError as error:
        raise UsageError(f"{output} cannot be written: {error.strerror}.") from error
    say(f"Wrote {output}. `vlmconvert build` it with --dry-run to see the plan.")


@click.command(cls=Command)
@click.argument("name", required=False)
@click.option("--schema", is_flag=True, help="Print the JSON Schema of recipes, for an editor.")
def recipes(name: str | None, schema: bool) -> None:
    """List the shipped recipes, or print one to start from.

    \b
    Example:
      vlmconvert recipes qwen2.5-vl-3b-npu > mine.yaml
    """
    from vlmconvert.convert.recipe.reading import load_recipe
    from vlmconvert.recipes import SHIPPED, shipped_recipes

    shipped = shipped_recipes()
    if schema or name in shipped:
        say((shipped[name] if name in shipped and name else SHIPPED / "recipe.schema.json").read_text("utf-8"), end="")
    elif name:
        raise UsageError(f"No shipped recipe is called {name}.", did_you_mean(name, shipped))
    else:
        loaded = [load_recipe(path) for path in shipped.values()]
        say("\n".join(table([(recipe.name, recipe.target.device, recipe.source.model.text) for recipe in loaded])))
