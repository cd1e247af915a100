"""Edits of a graph that a build makes between the trace and the writer. Each pass has a file."""

from .grid_order import GRID_ORDER
from .image_by_image import IMAGE_BY_IMAGE
from .image_features import IMAGE_FEATURES
from .later_turns import LATER_TURNS
from .learned_positions import LEARNED_POSITIONS
from .model import ENCODER, ChosenPass, Subject
from .patch_positions import PATCH_POSITIONS
from .position_order import POSITION_ORDER
from .prompt_positions import PROMPT_POSITIONS
from .served_prompt import SERVED_PROMPT
from .several_images import SEVERAL_IMAGES
from .sliding_window import SLIDING_WINDOW
from .table_order import TABLE_ORDER
from .tile_by_tile import TILE_BY_TILE
from .tile_order import TILE_ORDER
from .window_attention import WINDOW_ATTENTION

PASSES = (
    *(PATCH_POSITIONS, SEVERAL_IMAGES, LEARNED_POSITIONS, TABLE_ORDER, TILE_ORDER, GRID_ORDER),
    *(PROMPT_POSITIONS, POSITION_ORDER, SLIDING_WINDOW, IMAGE_FEATURES, LATER_TURNS, SERVED_PROMPT),
    *(WINDOW_ATTENTION, IMAGE_BY_IMAGE, TILE_BY_TILE),
)
"""In the order in which they run."""


def passes_for(subject: Subject) -> tuple[ChosenPass, ...]:
    """Those that concern this model. Raises UnusableValue."""
    found = ((each, each.settings_for(subject)) for each in PASSES)
    family = subject.family

    def file_of(name: str) -> str:
        return family.submodel(family.vision_attention_in if name == ENCODER else name).xml

    return tuple(
        ChosenPass(each, tuple(map(file_of, each.submodels)), settings)
        for each, settings in found
        if settings is not None
    )
