"""`vlmconvert completion`, and what the shell is offered."""

import click
from click.shell_completion import CompletionItem, get_completion_class

from vlmconvert.cli.shared import Command, choice, say

_FILES = ("DIR", "FILE", "PATH", "RECIPE", "SOURCE", "MODEL", "LOGFILE")


class _Completing(click.ParamType):  # type: ignore[type-arg]
    """Converts as the type that it wraps, and offers files or the names of the shipped recipes."""

    def __init__(self, wrapped: "click.ParamType[object]", *, recipes: bool, files: bool) -> None:
        self.name = wrapped.name
        self.wrapped = wrapped
        self.recipes = recipes
        self.files = files

    def convert(self, value: object, param: click.Parameter | None, ctx: click.Context | None) -> object:
        return self.wrapped.convert(value, param, ctx)

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem]:
        from vlmconvert.recipes import shipped_recipes

        names = [name for name in shipped_recipes() if self.recipes and name.startswith(incomplete)]
        # Bash takes either words or files, so names are offered once one has been begun.
        if names and (incomplete or not self.files):
            return list(map(CompletionItem, names))
        return [CompletionItem(incomplete, type="file")] if self.files else []


def add_completions(group: click.Group) -> None:
    for command in group.commands.values():
        for parameter in command.params:
            metavar = parameter.metavar or str(parameter.name).upper()
            files = any(word in metavar for word in _FILES)
            recipes = "RECIPE" in metavar or command.name == "recipes"
            if files or (recipes and isinstance(parameter, click.Argument)):
                parameter.type = _Completing(parameter.type, recipes=recipes, files=files)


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
