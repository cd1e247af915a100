"""The rotation that `rotate: true` gives a language model's residual stream.

It flips a fixed half of the channels and takes the discrete Hartley transform. That is orthogonal for any width,
spreads a channel that stands out almost evenly over all, and needs no stored matrix.
"""

import random

import numpy as np

from vlmconvert.families import Array, Values

ROTATION_KEY = "residual_rotation"
"""In config.json."""
ROTATION = "hartley"


def is_rotated(config: Values) -> bool:
    return bool(config.get(ROTATION_KEY) == ROTATION)


def _signs(width: int) -> Array:
    chance = random.Random(width)  # Python keeps `random()` the same in every release
    return np.array([1 if chance.random() < 0.5 else -1 for _ in range(width)], np.float32)


def _hartley(values: Array) -> Array:
    spectrum = np.fft.fft(values, norm="ortho")
    return np.asarray(spectrum.real - spectrum.imag, np.float32)


def rotated(values: Array) -> Array:
    """Along the last axis."""
    return _hartley(values * _signs(values.shape[-1]))


def rotated_back(values: Array) -> Array:
    return np.asarray(_hartley(values) * _signs(values.shape[-1]))
