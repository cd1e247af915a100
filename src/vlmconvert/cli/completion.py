"""`vlmconvert completion`, and what the shell is offered."""

from functools import partial

import click
from click.shell_completion import CompletionItem, get_completion_class

from vlmconvert.cli.shared import Command, choice, say

_FILES = ("DIR", "FILE", "PATH", "RECIPE", "SOURCE", "MODEL", "LOGFILE")


def _offered(context: click.Context, incomplete: str, *, recipes: bool, files: bool) -> list[CompletionItem]:
    """Files, or the names of the shipped recipes."""
    from vlmconvert.recipes import shipped_recipes

    names = [name for name in shipped_recipes() if recipes and name.startswith(incomplete)]
    # Bash takes either words or files, so names are offered once one has been begun.
    if names and (incomplete or not files):
        return list(map(CompletionItem, names))
    return [CompletionItem(incomplete, type="file")] if files else []


def add_completions(group: click.Group) -> None:
    for command in group.commands.values():
        for parameter in command.params:
            metavar = parameter.metavar or str(parameter.name).upper()
            files = any(word in metavar for word in _FILES)
            recipes = "RECIPE" in metavar or command.name == "recipes"
            if files or (recipes and isinstance(parameter, click.Argument)):
                parameter.shell_complete = partial(_offered, recipes=recipes, files=files)  # type: ignore[method-assign]


@click.command(cls=Command)
@click.argument("shell", type=choice("bash", "zsh", "fish"))
def completion(shell: str) -> None:
    """Print the script that completes commands, options and recipes.

    \b
    Example:
      vlmconvert completion bash > ~/.vlmconvert.bash && echo '. ~/.vlmconvert.bash' >> ~/.bashrc
    """
    script = get_completion_class(shell)
    assert script
    say(script(click.get_current_context().find_root().command, {}, "vlmconvert", "_VLMCONVERT_COMPLETE").source())
