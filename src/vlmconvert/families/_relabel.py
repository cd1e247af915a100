"""How directories of earlier releases make GenAI run a family that it lacks, with its code for LLaVA."""

from collections.abc import Callable
from dataclasses import dataclass

from vlmconvert.families._encoder import Array
from vlmconvert.families._settings import Settings

LABEL = "llava"
RELABELLED_FROM = "relabelled_from"
"""The key of config.json that holds the true `model_type`."""


@dataclass(frozen=True)
class Relabel:
    after_image: str
    """The token that the chat template writes after an image."""
    fixed_inputs: Callable[[Settings], dict[str, Array]]
    """The vision graph's inputs that are constants, since GenAI feeds the pixels alone."""
