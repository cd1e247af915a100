"""The form that a pass takes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from vlmconvert.families import Family, Settings
from vlmconvert.modeldir.target import Target


class Subject(Protocol):
    """A planned model, or a directory that `fix` repairs."""

    @property
    def family(self) -> Family: ...

    @property
    def settings(self) -> Settings: ...

    @property
    def target(self) -> Target: ...


@dataclass(frozen=True)
class Pass:
    name: str
    """Its key under a recipe's `passes`."""
    purpose: str
    """Completes "so that ..."."""
    submodel: str
    settings_for: Callable[[Subject], Any]
    """All that the edit depends on, as JSON values for the cache's key. None where the pass has nothing to do."""
    edit: Callable[[Any, Any], bool]
    """Takes an `openvino.Model` whose weights are zeros, and the settings. False if the graph was right already."""
    removed_inputs: tuple[str, ...] = ()
    """A pass may change no other port, since the runtimes and the rules know a graph by its ports."""
    instead_of_off: str = ""
    """For a pass without which the model would not run: what to do in place of switching it off."""


@dataclass(frozen=True)
class ChosenPass:
    definition: Pass
    file: str
    settings: Any

    @property
    def name(self) -> str:
        return self.definition.name
