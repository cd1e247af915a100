"""Edits of a graph that a build makes between the trace and the writer. Each pass has a file."""

from .grid_order import GRID_ORDER
from .image_features import IMAGE_FEATURES
from .later_turns import LATER_TURNS
from .learned_positions import LEARNED_POSITIONS
from .model import ChosenPass, Subject
from .patch_positions import PATCH_POSITIONS
from .position_order import POSITION_ORDER
from .prompt_positions import PROMPT_POSITIONS
from .served_prompt import SERVED_PROMPT
from .several_images import SEVERAL_IMAGES
from .sliding_window import SLIDING_WINDOW
from .table_order import TABLE_ORDER
from .tile_order import TILE_ORDER

PASSES = (
    *(PATCH_POSITIONS, SEVERAL_IMAGES, LEARNED_POSITIONS, TABLE_ORDER, TILE_ORDER, GRID_ORDER),
    *(PROMPT_POSITIONS, POSITION_ORDER, SLIDING_WINDOW, IMAGE_FEATURES, LATER_TURNS, SERVED_PROMPT),
)
"""In the order in which they run."""


def passes_for(subject: Subject) -> tuple[ChosenPass, ...]:
    """Those that concern this model. Raises UnusableValue."""
    found = ((each, each.settings_for(subject)) for each in PASSES)
    family = subject.family
    return tuple(
        ChosenPass(each, tuple(family.submodel(name).xml for name in each.submodels), settings)
        for each, settings in found
        if settings is not None
    )
