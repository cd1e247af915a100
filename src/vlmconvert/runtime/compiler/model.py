"""A compiler, and its verdict on a graph."""

import enum
from dataclasses import dataclass


class CompilerKind(enum.Enum):
    DEVICE = "on this machine's NPU"
    LIBRARY = "without the device"
    WINE = "under Wine"


@dataclass(frozen=True)
class Compiler:
    kind: CompilerKind
    version: str

    def __str__(self) -> str:
        return f"{self.version} {self.kind.value}"


@dataclass(frozen=True)
class Verdict:
    refusal: str | None
    """All that the compiler said, if it refused the graph or aborted."""
    seconds: float
    peak_memory: int
