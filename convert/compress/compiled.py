"""The loops that round to integers. Numba compiles them for this processor once, and keeps the result."""

import contextlib
import pickle
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from vlmconvert.ir.floats import Array

_EPSILON = np.finfo(np.float32).eps
_ROUNDER = np.float32(1.5 * 2**23)
"""Added to a small float, it leaves the nearest integer in the lowest bits, and the even one on a tie."""
_ROUNDED_ZERO = _ROUNDER.view(np.int32)


def _compiled(loop: Callable[..., Any]) -> Any:
    # Without fastmath, each operation rounds as NNCF's does.
    return numba.njit(nogil=True, error_model="numpy")(loop)


def _kept(loop: Callable[..., Any]) -> Any:
    """For a loop that Python calls. What is kept of it includes the loops that it calls."""
    compiled = _compiled(loop)
    with contextlib.suppress(RuntimeError):  # where Numba may write to no folder, each build compiles anew
        compiled.enable_caching()

    def call(*arguments: Any) -> Any:
        try:
            return compiled(*arguments)
        except (EOFError, pickle.UnpicklingError):  # a power cut has left Numba's file empty or cut short
            compiled.recompile()
            return compiled(*arguments)

    return call


@_kept
def round_groups(bits: Array, signed: Array, levels: int, symmetric: bool) -> tuple[Array, Array, Array]:
    """Take rows of bf16 or f32 values, as unsigned and signed integers. Return levels, scales and zero points."""
    shift = np.uint32(8 * bits.itemsize & 16)  # the mask lets the compiler shift 32-bit lanes
    lowest = -levels // 2 if symmetric else 0
    highest = lowest + levels - 1
    lows, highs = _ranges_with_zero(bits, signed, shift)
    scales, zero_points = _grids(lows, highs, np.float32(lowest), np.float32(highest), symmetric)
    floor = np.int32(_ROUNDED_ZERO + lowest)
    ceiling = np.int32(_ROUNDED_ZERO + highest)
    integers = np.empty(bits.shape, np.uint8)
    for row in range(len(bits)):
        group = bits[row]
        rounded = integers[row]
        scale = scales[row]
        zero_point = np.float32(zero_points[row])
        for column in range(len(group)):
            value = np.uint32(np.uint32(group[column]) << shift).view(np.float32)
            rounded[column] = min(max(np.float32(value / scale + zero_point + _ROUNDER).view(np.int32), floor), ceiling)
    return integers, scales, zero_points


@_compiled
def _ranges_with_zero(bits: Array, signed: Array, shift: np.uint32) -> tuple[Array, Array]:
    """Floats order like their bits: unsigned, the most negative is the largest, and signed, the most positive."""
    lows = np.empty(len(bits), np.uint32)
    highs = np.empty(len(bits), np.int32)
    for row in range(len(bits)):
        group = bits[row]
        signed_group = signed[row]
        low = group[0]
        high = signed_group[0]
        for column in range(len(group)):
            low = max(low, group[column])
            high = max(high, signed_group[column])
        lows[row] = max(np.uint32(np.uint32(low) << shift), np.uint32(1 << 31))
        highs[row] = max(high, 0) << shift
    return lows.view(np.float32), highs.view(np.float32)


@_compiled
def _grids(lows: Array, highs: Array, lowest: np.float32, highest: np.float32, symmetric: bool) -> tuple[Array, Array]:
    scales = np.empty(len(lows), np.float32)
    zero_points = np.empty(len(lows), np.uint8)
    for row in range(len(lows)):
        low = lows[row]
        high = highs[row]
        # With symmetry, the largest magnitude becomes the lowest level, and a negative one wins a tie.
        extreme = low if np.isnan(low) or -low >= high else high
        scale = extreme / lowest if symmetric else (high - low) / highest
        if abs(scale) < _EPSILON:
            scale = _EPSILON
        scales[row] = scale
        zero_points[row] = np.uint8(np.float32(0) if symmetric else min(max(-np.rint(low / scale), lowest), highest))
    return scales, zero_points


@_kept
def pack_nibbles(nibbles: Array) -> Array:
    pairs = np.empty((len(nibbles) + 1) // 2, np.uint8)
    for pair in range(len(nibbles) // 2):
        pairs[pair] = nibbles[2 * pair] & 0x0F | nibbles[2 * pair + 1] << 4
    if len(nibbles) % 2:
        pairs[-1] = nibbles[-1] & 0x0F
    return pairs
