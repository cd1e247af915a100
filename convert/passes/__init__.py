"""Edits of a graph that a build makes between the trace and the writer. Each pass has a file."""

from .model import ChosenPass, Subject
from .one_tile import ONE_TILE
from .patch_positions import PATCH_POSITIONS

PASSES = (PATCH_POSITIONS, ONE_TILE)
"""In the order in which they run."""


def passes_for(subject: Subject) -> tuple[ChosenPass, ...]:
    """Those that concern this model. Raises UnusableValue."""
    found = ((each, each.settings_for(subject)) for each in PASSES)
    family = subject.family
    return tuple(
        ChosenPass(each, family.submodel(each.submodel).xml, settings)
        for each, settings in found
        if settings is not None
    )
