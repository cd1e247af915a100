"""How GenAI is made to run a family that it lacks, with its code for LLaVA."""

from collections.abc import Callable
from dataclasses import dataclass

from vlmconvert.families._encoder import Array
from vlmconvert.families._settings import Settings

LABEL = "llava"
RELABELLED_FROM = "relabelled_from"
"""The key of config.json that holds the true `model_type`."""


@dataclass(frozen=True)
class Relabel:
    before_image: str
    after_image: str
    """The tokens around an image, which the source's processor writes and the chat template now must."""
    tile_edge: Callable[[Settings], int]
    fixed_inputs: Callable[[Settings], dict[str, Array]]
    """The vision graph's inputs that become constants, since GenAI feeds the pixels alone."""
