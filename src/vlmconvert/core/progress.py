"""How long work reports where it is."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Step:
    """The stage that is under way. `done` and `total` count in `unit` where a stage can tell."""

    stage: str
    done: int | None = None
    total: int | None = None
    unit: str = "bytes"
    build: str | None = None
    """Its name, where several builds report at once."""
    detail: str = ""
    """What the stage is at, such as the name of a check."""


Progress = Callable[[Step], None]


def silent(step: Step) -> None:
    """The progress callback of a caller who wants none."""
