"""How thoroughly a directory is checked."""

import enum
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from vlmconvert.core.progress import Progress, silent
from vlmconvert.evaluation.agreement import Quality
from vlmconvert.kinds import Repair


class Generating(enum.Enum):
    NOT = enum.auto()
    ONCE = enum.auto()
    """One image on the target's usual backend, as a build does."""
    FULLY = enum.auto()


@dataclass(frozen=True)
class Options:
    generating: Generating = Generating.NOT
    all_weights: bool = False
    trust_remote_code: bool = False
    progress: Progress = silent
    timeout: float | None = None
    log: Path | None = None
    repairs_made: frozenset[Repair] = frozenset()
    """Those that the directory has just been through. No finding advises them again."""
    compiling: bool = False
    """Compile for the NPU even if nothing is generated."""
    compare: Callable[[], Quality] | None = None
    """Compares with the source. That needs the converter, so the caller supplies it."""
