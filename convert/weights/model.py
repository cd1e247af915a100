"""What `fetch` returns."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..jobs import JobRunner
from ..skeleton.reader import WeightReader
from .merging_reader import MergingReader


@dataclass(frozen=True)
class Weights:
    """A checkpoint's folder, together with the way to read it."""

    folder: Path
    reader: WeightReader | None = None
    """For values that are computed as they are read, and so are not in the folder."""
    write_out: Callable[[JobRunner], None] | None = lambda _: None
    """Puts those into the folder. None where only the stream engine can keep them."""

    @property
    def merges(self) -> bool:
        return isinstance(self.reader, MergingReader)
