"""Quantize a block of rows. The integer formats are NumPy, which tests hold byte-identical to NNCF's own."""

import functools
import threading
from dataclasses import dataclass
from typing import Any

import numpy as np

from vlmconvert.core import upstream_nncf
from vlmconvert.ir.floats import Array, narrowed, widened
from vlmconvert.kinds import BF16, CB4, F4E2M1, F8E4M3, F8E8M0, I4, I8, NF4, U4, U8, NumberType

_EPSILON = np.finfo(np.float32).eps
_ROUNDER = np.float32(3 << 22)
"""Adding this rounds to the nearest even integer and leaves it in the lowest bits."""
_buffers = threading.local()
INTEGER_MODES = {I8: "int8_sym", U8: "int8_asym", I4: "int4_sym", U4: "int4_asym"}
_MODES = INTEGER_MODES | {NF4: "nf4", F4E2M1: "mxfp4", F8E4M3: "mxfp8_e4m3", CB4: "cb4"}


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
    pairs: Array = (np.append(nibbles, np.uint8(0)) if len(nibbles) % 2 else nibbles).view(np.uint16) & 0x0F0F
    pairs |= pairs >> 4
    return pairs.astype(np.uint8)


def stored_scale(scale: Array, element_type: NumberType) -> Array:
    """Take f32 values, which for f8e8m0 are powers of two."""
    return (scale.view(np.uint32) >> 23).astype(np.uint8) if element_type == F8E8M0 else narrowed(scale, element_type)


def _scratch(name: str, count: int, dtype: Any) -> Array:
    """A thread's own buffer. Fresh memory for each block would cost more than the arithmetic."""
    size = count * np.dtype(dtype).itemsize
    buffer = getattr(_buffers, name, None)
    if buffer is None or len(buffer) < size:
        setattr(_buffers, name, buffer := np.empty(size, np.uint8))
    part: Array = buffer[:size].view(dtype)
    return part


def quantize(groups: Array, stored_as: NumberType, element_type: NumberType) -> Quantized:
    """Each row of `groups` gets one scale. A weight that is not finite gives a scale that is not."""
    if element_type not in INTEGER_MODES:
        return quantize_with_nncf(widened(groups, stored_as), (1,), element_type)
    levels = 1 << element_type.bits
    values = _scratch("values", groups.size, np.float32).reshape(groups.shape)
    bits = values.view(np.uint32)
    np.copyto(bits if stored_as == BF16 else values, groups)
    if stored_as == BF16:
        bits <<= 16
    with np.errstate(all="ignore"):
        low, high = _range_with_zero(groups, stored_as)
        if (
            element_type.kind == "signed"
        ):  # the largest magnitude becomes the lowest level, and a negative one wins a tie
            extreme = np.where(np.isnan(low) | (-low >= high), low, high)
            scale = _not_tiny(extreme / np.float32(-levels // 2))
            zero_point = None
            lowest = -levels // 2
        else:
            scale = _not_tiny((high - low) / np.float32(levels - 1))
            lowest = 0
            zero_point = np.clip(-np.rint(low / scale), 0, levels - 1)
        values /= scale
        if zero_point is not None:
            values += zero_point
            zero_point = zero_point.astype(np.uint8)
        values += _ROUNDER
    # Clipping is quickest on narrow integers, and against an array. No symmetric value lies below the lowest level.
    narrow = _scratch("narrow", groups.size, np.int8 if levels == 16 else np.int16)
    np.copyto(narrow, bits.reshape(-1), casting="unsafe")
    np.minimum(narrow, _filled(lowest + levels - 1, len(narrow), narrow.dtype), out=narrow)
    if zero_point is not None:
        np.maximum(narrow, _filled(0, len(narrow), narrow.dtype), out=narrow)
    integers = narrow.view(np.uint8) if levels == 16 else narrow.astype(np.uint8)
    return Quantized(packed(integers) if levels == 16 else integers, scale, zero_point)


@functools.lru_cache(maxsize=16)
def _filled(value: int, count: int, dtype: Any) -> Array:
    return np.full(count, value, dtype)


def _not_tiny(scale: Array) -> Array:
    return np.where(np.abs(scale) < _EPSILON, _EPSILON, scale)


def _range_with_zero(groups: Array, stored_as: NumberType) -> tuple[Array, Array]:
    """Floats order like their bits: unsigned, the most negative is the largest, and signed, the most positive."""
    starts = np.arange(0, groups.size, groups.shape[1])
    sign = 1 << (8 * groups.itemsize - 1)
    unsigned, signed = (groups.reshape(-1).view(f"{kind}{groups.itemsize}") for kind in "ui")
    low = np.maximum(np.maximum.reduceat(unsigned, starts), sign).view(groups.dtype)
    high = np.maximum(np.maximum.reduceat(signed, starts), 0).view(groups.dtype)
    return widened(low, stored_as)[:, None], widened(high, stored_as)[:, None]


def quantize_with_nncf(values: Array, axes: tuple[int, ...], element_type: NumberType) -> Quantized:
    """The general kernel: any format, along any axes."""
    quantized, scale, zero_point = upstream_nncf.compress_tensor(values, axes, _MODES[element_type])
    if element_type in (I4, U4) and quantized.size == values.size:
        quantized = packed(quantized.astype(np.uint8))
    return Quantized(quantized.reshape(-1).view(np.uint8), scale, zero_point)
