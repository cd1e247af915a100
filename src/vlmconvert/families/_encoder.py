"""How an image becomes image tokens through a family's vision graphs, with NumPy and Pillow alone."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from vlmconvert.families._settings import Settings
from vlmconvert.families._size import Size

Array = NDArray[Any]


@dataclass(frozen=True)
class CallGraph:
    """Calls a submodel by its name, with inputs by theirs. An empty name is the first input."""

    all_outputs: Callable[[str, dict[str, Array]], list[Array]]

    def __call__(self, submodel: str, inputs: dict[str, Array]) -> Array:
        return self.all_outputs(submodel, inputs)[0]


@dataclass(frozen=True)
class Encoded:
    rows: Array
    grid: Size | None = None
    """The rows across and down, where the language model takes positions in two dimensions."""
    features: Array | None = None
    """For each row, what is added to it after each of the language model's first layers."""


@dataclass(frozen=True)
class LanguageStep:
    """What one call of the language model is given. Each of its ports makes its input from this."""

    rows: Array
    positions: Array
    """One line for each axis of the family's positions."""
    is_image: Array
    mask: Array
    """Over the earlier tokens and the new ones."""
    features: Array
    """Those of the image tokens among the rows, as in `Encoded`."""


def consecutive_positions(is_image: Array, images: list[Encoded]) -> Array:
    return np.arange(len(is_image))[None]


def no_features(_: Settings) -> int:
    return 0


@dataclass(frozen=True)
class Encoder:
    """Every call of a graph takes one tile or slice. A build learns the static shapes by watching `encode`."""

    encode: Callable[[CallGraph, Settings, Image], Encoded]
    shapes_follow_image: bool = False
    """The graphs' shapes depend on the image's size, so static graphs take one size only."""
    positions: Callable[[Array, list[Encoded]], Array] = consecutive_positions
    """Numbers a prompt's tokens, given which of them are image tokens."""
    feature_levels: Callable[[Settings], int] = no_features
    """How many language layers get features of their own from the image."""
    can_be_static: bool = True

    def text_step(self, settings: Settings, rows: Array) -> LanguageStep:
        """For rows of text with nothing before them."""
        is_image = np.zeros(len(rows), bool)
        features = np.zeros((0, self.feature_levels(settings), rows.shape[1]), np.float32)
        return LanguageStep(rows, self.positions(is_image, []), is_image, np.ones(len(rows)), features)
