"""`vlmconvert doctor`."""

import json

import click

from vlmconvert.cli.shared import Command, choice, say
from vlmconvert.core.wording import table


@click.command(cls=Command)
@click.option("--format", "form", type=choice("text", "json"), default="text", help="Default: text.")
def doctor(form: str) -> None:
    """Show this machine's devices, compiler, toolchains and disk, and what it can prove.

    \b
    Example:
      vlmconvert doctor
      vlmconvert doctor --format json
    """
    from vlmconvert.api.doctor import examine_machine

    has, proves = examine_machine()
    if form == "json":
        say(json.dumps({"has": has, "proves": proves}, indent=2))
        return
    for title, rows in (("This machine has:", has), ("It can prove:", proves)):
        say("\n".join([title, *(f"  {line}" for line in table(list(rows.items())))]))
