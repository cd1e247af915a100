"""The form that a pass takes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from vlmconvert.families import Family, Settings
from vlmconvert.kinds import Correction, Speedup
from vlmconvert.modeldir.corrections import needed_corrections
from vlmconvert.modeldir.target import Target

ENCODER = "encoder"
"""Among a pass's submodels, the one with the attention layers of the family's vision encoder."""


class Subject(Protocol):
    """A planned model, or a directory that `fix` repairs."""

    @property
    def family(self) -> Family: ...

    @property
    def settings(self) -> Settings: ...

    @property
    def target(self) -> Target: ...


def if_needed(correction: Correction, subject: Subject, settings: Any = ()) -> Any:
    """A `settings_for` for the pass that makes this correction."""
    return settings if correction in needed_corrections(subject.family, subject.settings, subject.target) else None


def _no_edit(model: Any, settings: Any) -> bool:
    return False


@dataclass(frozen=True)
class Pass:
    name: str
    """Its key under a recipe's `passes`."""
    purpose: str
    """Completes "so that ..."."""
    submodels: tuple[str, ...]
    """Those whose graphs it edits, each by itself."""
    settings_for: Callable[[Subject], Any]
    """All that the edit depends on, as JSON values for the cache's key. None where the pass has nothing to do."""
    edit: Callable[[Any, Any], bool] = _no_edit
    """Takes an `openvino.Model` whose weights are zeros, and the settings. False if the graph was right already."""
    image_settings: Callable[[Settings], dict[str, Any]] | None = None
    """Changes of the finished directory's preprocessor."""

    @property
    def is_speedup(self) -> bool:
        """Such a pass runs on the finished graph, since NNCF and static graphs need the encoder without a loop."""
        return self.name in tuple(Speedup)


@dataclass(frozen=True)
class ChosenPass:
    definition: Pass
    files: tuple[str, ...]
    settings: Any

    @property
    def name(self) -> str:
        return self.definition.name
