"""What a fit is asked to do."""

from dataclasses import dataclass
from pathlib import Path

from vlmconvert.families import Family

from .finished import FinishedWeights


@dataclass(frozen=True)
class Fit:
    family: Family
    source: Path
    checkpoint: Path
    """The source, rotated if it is to be."""
    prompts: tuple[Path, ...]
    answer_tokens: int
    stop_ids: tuple[int, ...]
    group_size: int
    ignored: frozenset[str]
    device: str
    work: Path
    finished: FinishedWeights
    cpu_has_bf16: bool = False
    """Matrix products then take that type, which is about three times as fast."""
