"""Look at a weights file without holding more than a few megabytes of it."""

import os
from collections.abc import Iterator
from typing import BinaryIO

from vlmconvert.ir.graph import Constant
from vlmconvert.kinds import BF16, F16, F32, NumberType

STRIDE = 256 << 10
"""Sampling looks at a window this often, so it meets every damaged stretch that is longer."""
_WINDOW = 512
_CHUNK = 4 << 20


def read_at(file: BinaryIO, offset: int, length: int) -> bytes:
    """Empty past the file's end, however far a damaged graph points."""
    if offset >= file.seek(0, os.SEEK_END):
        return b""
    file.seek(offset)
    return file.read(length)


def pieces(file: BinaryIO, constant: Constant, *, whole: bool) -> Iterator[tuple[int, bytes]]:
    """Offsets and bytes of a constant: all of it, or a window every STRIDE."""
    step = _CHUNK if whole else STRIDE
    length = _CHUNK if whole else _WINDOW
    for offset in range(constant.offset, min(constant.end, file.seek(0, os.SEEK_END)), step):
        yield offset, read_at(file, offset, min(length, constant.end - offset))


def zero_runs(file: BinaryIO, constant: Constant, *, whole: bool) -> Iterator[tuple[int, int]]:
    """The start and end of each stretch of zero bytes that holds a window."""
    window = bytes(min(_WINDOW, constant.size))
    end = constant.offset
    for offset, data in pieces(file, constant, whole=whole):
        while (found := data.find(window, max(0, end - offset))) >= 0 and window:
            start, end = _run_around(file, constant, offset + found)
            yield start, end


def _run_around(file: BinaryIO, constant: Constant, offset: int) -> tuple[int, int]:
    step = 16 << 10
    start = end = offset
    while start > constant.offset:
        before = read_at(file, max(constant.offset, start - step), min(step, start - constant.offset))
        kept = before.rstrip(b"\0")
        start -= len(before) - len(kept)
        if kept or not before:
            break
    while after := read_at(file, end, min(step, constant.end - end)):
        kept = after.lstrip(b"\0")
        end += len(after) - len(kept)
        if kept:
            break
    return start, end


def count_not_finite(data: bytes | memoryview, element_type: NumberType) -> int:
    """By the exponent's bits, which also serves for bf16."""
    import numpy as np  # keeps `--help` quick

    exponent = {F32: 0x7F800000, F16: 0x7C00, BF16: 0x7F80}[element_type]
    width = element_type.size
    bits = np.frombuffer(data, f"<u{width}", len(data) // width)
    return int(np.count_nonzero((bits & exponent) == exponent))
