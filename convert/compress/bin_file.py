"""Write the .bin of a graph, and hash it on the way if that is wanted."""

import collections
import contextlib
import hashlib
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO

from vlmconvert.core.hashes import FileRecord
from vlmconvert.ir.floats import Array

_BLOCK = 1 << 18
"""From this many bytes, a piece is worth hashing on another core while it is written."""


class BinFile:
    """Appends constants. Like OpenVINO's own serializer, it writes equal ones once."""

    def __init__(self, file: BinaryIO, hasher: Executor | None) -> None:
        self._file = file
        self._hasher = hasher
        self._digest = hashlib.sha256()
        self.size = 0
        self._by_start: dict[tuple[int, bytes], list[int]] = collections.defaultdict(list)

    @property
    def record(self) -> FileRecord | None:
        return FileRecord(self.size, self._digest.hexdigest()) if self._hasher else None

    def add(self, pieces: Iterable[bytes | Array], size: int) -> int:
        """Returns the offset. Pieces are held back only for as long as they equal an earlier constant's."""
        offset = self.size
        matched = 0
        twins: list[int] | None = None
        for piece in pieces:
            data = memoryview(piece) if isinstance(piece, bytes) else piece.data.cast("B")
            if twins is None:
                earlier = self._by_start[size, bytes(data[:64])]
                twins = list(earlier)
            if still := [twin for twin in twins if self._read(twin + matched, len(data)) == data]:
                twins = still
                matched += len(data)
                continue
            if twins:
                for at in range(0, matched, _BLOCK):
                    self._write(memoryview(self._read(twins[0] + at, min(_BLOCK, matched - at))))
            twins = []
            self._write(data)
        if twins:
            return twins[0]
        assert self.size == offset + size, "a constant came out in another size than its graph declares"
        if twins is not None:
            earlier.append(offset)
        return offset

    def _read(self, offset: int, length: int) -> bytes:
        self._file.seek(offset)
        data = self._file.read(length)
        self._file.seek(self.size)
        return data

    def _write(self, data: memoryview) -> None:
        if self._hasher is None:
            self._file.write(data)
        elif len(data) < _BLOCK:
            self._digest.update(data)
            self._file.write(data)
        else:
            hashed = self._hasher.submit(self._digest.update, data)
            self._file.write(data)
            hashed.result()
        self.size += len(data)


@contextlib.contextmanager
def writing_bin(path: Path, *, hashed: bool = False) -> Iterator[BinFile]:
    with path.open("w+b") as file, ThreadPoolExecutor(1) as hasher:
        yield BinFile(file, hasher if hashed else None)
