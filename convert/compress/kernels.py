"""Quantize a block of rows. The integer formats have compiled loops, which tests hold byte-identical to NNCF's own."""

import functools

import numpy as np

from vlmconvert.core import upstream, upstream_nncf
from vlmconvert.ir.floats import Array, narrowed, widened
from vlmconvert.kinds import BF16, CB4, F4E2M1, F8E4M3, F8E8M0, I4, I8, NF4, U4, U8, NumberType

from ..skeleton.reader import Quantized

INTEGER_MODES = {I8: "int8_sym", U8: "int8_asym", I4: "int4_sym", U4: "int4_asym"}
_MODES = INTEGER_MODES | {NF4: "nf4", F4E2M1: "mxfp4", F8E4M3: "mxfp8_e4m3", CB4: "cb4"}


def packed(nibbles: Array) -> Array:
    """Two to a byte, the first in the low bits."""
    nibbles = nibbles.reshape(-1)
    pairs: Array = (np.append(nibbles, np.uint8(0)) if len(nibbles) % 2 else nibbles).view(np.uint16) & 0x0F0F
    pairs |= pairs >> 4
    return pairs.astype(np.uint8)


def stored_scale(scale: Array, element_type: NumberType) -> Array:
    """Take f32 values, which for f8e8m0 are powers of two."""
    return (scale.view(np.uint32) >> 23).astype(np.uint8) if element_type == F8E8M0 else narrowed(scale, element_type)


def quantize(groups: Array, stored_as: NumberType, element_type: NumberType) -> Quantized:
    """Each row of `groups` gets one scale. A weight that is not finite gives a scale that is not."""
    if element_type not in INTEGER_MODES:
        return quantize_with_nncf(widened(groups, stored_as), (1,), element_type)
    from . import compiled

    values = groups if stored_as == BF16 else widened(groups, stored_as)
    bits = np.ascontiguousarray(values).view(f"u{values.itemsize}")
    bits.flags.writeable = False  # Numba would compile the loop again for an array that is writable
    symmetric = element_type.kind == "signed"
    signed = bits.view(f"i{bits.itemsize}")
    integers, scale, zero_point = compiled.round_groups(bits, signed, 1 << element_type.bits, symmetric)
    stored = compiled.pack_nibbles(integers.reshape(-1)) if element_type.bits == 4 else integers.reshape(-1)
    return Quantized(stored, scale[:, None], None if symmetric else zero_point[:, None])


@functools.cache
def load() -> None:
    """Do now what would hold up the first call."""
    with upstream.for_now_without("scipy"):  # Numba would load its linear algebra
        quantize(np.zeros((1, 2), np.uint16), BF16, I4)


def quantize_with_nncf(values: Array, axes: tuple[int, ...], element_type: NumberType) -> Quantized:
    """The general kernel: any format, along any axes."""
    quantized, scale, zero_point = upstream_nncf.compress_tensor(values, axes, _MODES[element_type])
    if element_type in (I4, U4) and quantized.size == values.size:
        quantized = packed(quantized.astype(np.uint8))
    return Quantized(quantized.reshape(-1).view(np.uint8), scale, zero_point)
