"""The errors that a user is meant to read: each has a cause, a fix and an exit status."""

import difflib
from collections.abc import Iterable


class VlmconvertError(Exception):
    """The work could not be done. `message` is the cause and `fix` says what to do."""

    exit_code = 1

    def __init__(self, message: str, fix: str = "") -> None:
        super().__init__(message, fix)
        self.message = message
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.message}\n  fix: {self.fix}" if self.fix else self.message


class UsageError(VlmconvertError):
    """An argument, a recipe or a path is wrong, so nothing was started."""

    exit_code = 2


def nearest(word: str, choices: Iterable[str]) -> str | None:
    by_lowercase = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(word.lower()[:100], by_lowercase, n=1)
    return by_lowercase[matches[0]] if matches else None


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Empty if no choice is near."""
    guess = nearest(word, choices)
    return f"Did you mean {guess}?" if guess else ""
