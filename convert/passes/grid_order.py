"""State LLaVA-NeXT's grids with their width first, as GenAI reads them. Their order decides between two that tie."""

from functools import partial
from typing import Any

from vlmconvert.families import GENAI_LAYOUT, Settings, llava_next
from vlmconvert.kinds import Correction

from .model import Pass, if_needed

_NAME = Correction.GRID_ORDER


def width_first(settings: Settings) -> dict[str, Any]:
    return {} if settings.has_genai_layout else llava_next.turned_grids(settings) | {GENAI_LAYOUT: True}


GRID_ORDER = Pass(
    name=_NAME.value,
    purpose="GenAI cuts an image into the grid that the source chooses",
    submodels=(),
    settings_for=partial(if_needed, _NAME),
    image_settings=width_first,
)
