"""Where a recipe is wrong. All problems are gathered before any is shown."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from vlmconvert.core.errors import UsageError


@dataclass(frozen=True, order=True)
class Place:
    origin: str
    """A file's name, or the `--set` argument."""
    line: int = 0
    column: int = 0
    folder: Path = field(default=Path(), compare=False)
    """What a relative path written here is relative to."""

    def __str__(self) -> str:
        return f"{self.origin}:{self.line}:{self.column}" if self.line else self.origin


@dataclass(frozen=True, order=True)
class Problem:
    place: Place
    message: str
    fix: str = ""
    solved_by: str = ""
    """The recipe key that the fix asks to set, where a command has a flag of its own for that."""

    def __str__(self) -> str:
        return f"{self.place}: {self.message}" + (f"\n  fix: {self.fix}" if self.fix else "")


class RecipeError(UsageError):
    """A recipe cannot be read, or asks for what cannot work. `problems` has each with its line and column."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(sorted(set(problems)))
        heading = [f"The recipe has {len(self.problems)} problems."] if len(self.problems) > 1 else []
        more = ["..."] if len(self.problems) > 50 else []
        super().__init__("\n".join([*heading, *map(str, self.problems[:50]), *more]))

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return RecipeError, (self.problems,)


def refusal(place: Place, message: str, fix: str = "") -> RecipeError:
    return RecipeError([Problem(place, message, fix)])
