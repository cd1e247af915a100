"""The loops that round to integers. Numba compiles them for this processor once, and keeps the result."""

import numba
import numpy as np

from vlmconvert.ir.floats import Array

_EPSILON = np.finfo(np.float32).eps
# Without fastmath, each operation rounds as NNCF's does.
_compiled = numba.njit(nogil=True, error_model="numpy", cache=True)


@_compiled
def round_groups(bits: Array, levels: int, symmetric: bool) -> tuple[Array, Array, Array]:
    """Take rows of bf16 or f32 values as unsigned integers. Return their levels, scales and zero points."""
    shift = np.uint32(32 - 8 * bits.itemsize)
    lowest = np.float32(-levels // 2 if symmetric else 0)
    highest = lowest + np.float32(levels - 1)
    integers = np.empty(bits.shape, np.uint8)
    scales = np.empty((len(bits), 1), np.float32)
    zero_points = np.empty((len(bits), 1), np.uint8)
    for row in range(len(bits)):
        group = bits[row]
        low, high = _range_with_zero(group, shift)
        # With symmetry, the largest magnitude becomes the lowest level, and a negative one wins a tie.
        extreme = low if np.isnan(low) or -low >= high else high
        scale = extreme / lowest if symmetric else (high - low) / highest
        if abs(scale) < _EPSILON:
            scale = _EPSILON
        zero_point = np.float32(0) if symmetric else min(max(-np.rint(low / scale), lowest), highest)
        scales[row, 0] = scale
        zero_points[row, 0] = np.uint8(zero_point)
        rounded = integers[row]
        for column in range(len(group)):
            value = np.uint32(np.uint32(group[column]) << shift).view(np.float32)
            rounded[column] = np.int32(min(max(np.rint(value / scale + zero_point), lowest), highest))
    return integers, scales, zero_points


@numba.njit(inline="always")
def _range_with_zero(group: Array, shift: np.uint32) -> tuple[np.float32, np.float32]:
    """Floats order like their bits: unsigned, the most negative is the largest, and signed, the most positive."""
    low = np.uint32(1 << 31)
    high = np.int32(0)
    for column in range(len(group)):
        wide = np.uint32(np.uint32(group[column]) << shift)
        low = max(low, wide)
        high = max(high, np.int32(wide))
    return np.uint32(low).view(np.float32), np.int32(high).view(np.float32)


@_compiled
def pack_nibbles(nibbles: Array) -> Array:
    pairs = np.empty((len(nibbles) + 1) // 2, np.uint8)
    for pair in range(len(nibbles) // 2):
        pairs[pair] = nibbles[2 * pair] & 0x0F | nibbles[2 * pair + 1] << 4
    if len(nibbles) % 2:
        pairs[-1] = nibbles[-1] & 0x0F
    return pairs
