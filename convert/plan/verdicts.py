"""Collects what planning has to say, so that every refusal comes at once."""

from dataclasses import dataclass, field

from ..recipe.model import Recipe
from ..recipe.problems import Problem, RecipeError


@dataclass
class Verdicts:
    recipe: Recipe
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def refuse(self, key: str, message: str, fix: str, solved_by: str = "") -> None:
        self.problems.append(self.recipe.problem(key, message, fix, solved_by))

    def note(self, text: str) -> None:
        self.notes.append(text)

    def raise_if_refused(self) -> None:
        if self.problems:
            raise RecipeError(self.problems)
