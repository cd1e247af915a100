"""Arrays of floats as checkpoints and graphs store them."""

import mmap
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vlmconvert.kinds import BF16, NumberType

Array = NDArray[Any]
_UNRESERVED = 0x4000 if sys.platform == "linux" else 0
"""MAP_NORESERVE, without which Linux refuses a mapping that is larger than its memory."""

TRANSFORMS: dict[str, Callable[[Array], Array]] = {
    "copy": lambda values: values,
    "transposed": lambda values: values,  # the order changes; see `fingerprints` and `writer`
    "one_plus": lambda values: np.float32(1) + values,
    "exp": lambda values: np.exp(values.astype(np.float64)).astype(np.float32),  # rounded once, as C's expf is
}
"""What a model may compute from a weight alone, which tracing then folds into a constant."""


def widened(stored: Array, element_type: NumberType) -> Array:
    if element_type == BF16:
        return np.left_shift(stored, 16, dtype=np.uint32).view(np.float32)
    return stored.astype(np.float32, copy=False)


def narrowed(values: Array, element_type: NumberType) -> Array:
    """To bf16 only for values that came from it."""
    if element_type == BF16:
        return (np.ascontiguousarray(values).view(np.uint32) >> 16).astype(np.uint16)
    with np.errstate(over="ignore"):
        return values.astype(element_type.storage, copy=False)


def untouched_zeros(size: int) -> Array:
    """Bytes that take no memory until they are written, and none for being read."""
    if sys.platform == "win32":
        return np.frombuffer(mmap.mmap(-1, max(1, size)), np.uint8)[:size]
    pages = mmap.mmap(-1, max(1, size), flags=mmap.MAP_PRIVATE | _UNRESERVED)
    if hasattr(mmap, "MADV_NOHUGEPAGE"):  # or one written byte would cost two megabytes
        pages.madvise(mmap.MADV_NOHUGEPAGE)
    return np.frombuffer(pages, np.uint8)[:size]
