"""Quantize a block of rows. The integer formats are NumPy, which tests hold byte-identical to NNCF's own."""

from dataclasses import dataclass

import numpy as np

from vlmconvert.convert.stream.floats import Array, widened
from vlmconvert.core import upstream

_EPSILON = np.finfo(np.float32).eps
_ROUNDER = np.float32(3 << 22)
"""Adding this rounds to the nearest even integer and leaves it in the lowest bits."""
MODES = {"i8": "int8_sym", "u8": "int8_asym", "i4": "int4_sym", "u4": "int4_asym", "nf4": "nf4"}


@dataclass(frozen=True)
class Quantized:
    values: Array
    """Packed, as the .bin holds them."""
    scale: Array
    """In f32, so that an overflow of fp16 can still be told from a weight that is not finite."""
    zero_point: Array | None = None
    """One to a byte."""


def packed(nibbles: Array) -> Array:
    """Two to a byte, the first in the low bits."""
    nibbles = nibbles.reshape(-1)
    pairs = (np.append(nibbles, np.uint8(0)) if len(nibbles) % 2 else nibbles).view(np.uint16)
    pairs = pairs & 0x0F0F
    pairs |= pairs >> 4
    return pairs.astype(np.uint8)


def quantize(groups: Array, stored_as: str, element_type: str) -> Quantized:
    """Each row of `groups` gets one scale."""
    if element_type == "nf4":
        return quantize_with_nncf(widened(groups, stored_as), (1,), element_type)
    levels = 1 << int(element_type[1])
    with np.errstate(all="ignore"):  # the caller judges the scales
        values = widened(groups, stored_as)
        values = values.copy() if values is groups else values
        scale, zero_point = (
            _asymmetric(values, levels) if element_type[0] == "u" else _symmetric(groups, stored_as, levels)
        )
        values /= scale
        if zero_point is None:
            np.minimum(values, np.float32(levels // 2 - 1), out=values)  # no value lies below the lowest level
        else:
            values += zero_point
            np.clip(values, 0, levels - 1, out=values)
        values += _ROUNDER
        integers = values.view(np.uint32).astype(np.uint8)
        zero_points = None if zero_point is None else zero_point.astype(np.uint8)
    return Quantized(packed(integers) if levels == 16 else integers, scale, zero_points)


def _not_tiny(scale: Array) -> Array:
    return np.where(np.abs(scale) < _EPSILON, _EPSILON, scale)


def _symmetric(groups: Array, stored_as: str, levels: int) -> tuple[Array, None]:
    """The value of the largest magnitude becomes the lowest level. A negative one wins a tie.

    Floats order like their bits. With the sign moved to the lowest bit, one integer maximum finds that value.
    """
    bits = groups.view(f"u{groups.itemsize}")
    last = 8 * groups.itemsize - 1
    turned = bits << 1
    turned |= bits >> last
    peak = np.maximum.reduceat(turned.reshape(-1), np.arange(0, turned.size, turned.shape[1]))
    extreme = widened(((peak >> 1) | (peak << last)).view(groups.dtype), stored_as)
    return _not_tiny(extreme / np.float32(-(levels // 2)))[:, None], None


def _asymmetric(values: Array, levels: int) -> tuple[Array, Array]:
    flat, starts = values.reshape(-1), np.arange(0, values.size, values.shape[1])
    low, high = np.minimum(np.minimum.reduceat(flat, starts), 0), np.maximum(np.maximum.reduceat(flat, starts), 0)
    scale = _not_tiny((high - low) / np.float32(levels - 1))
    return scale[:, None], np.clip(-np.rint(low / scale), 0, levels - 1)[:, None]


def quantize_with_nncf(values: Array, axes: tuple[int, ...], element_type: str) -> Quantized:
    """The general kernel: any format, along any axes."""
    quantized, scale, zero_point = upstream.compress_tensor(values, axes, MODES[element_type])
    if element_type in ("i4", "u4") and quantized.size == values.size:
        quantized = packed(quantized.astype(np.uint8))
    return Quantized(quantized.reshape(-1).view(np.uint8), scale, zero_point)
