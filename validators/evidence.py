"""What rules need to know beyond the files. A rule names what it needs, and the engine gathers that first."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Generic, TypeVar

from vlmconvert.core.worker_failure import WorkerFailure
from vlmconvert.evaluation.agreement import Quality
from vlmconvert.modeldir.directory import Blocked
from vlmconvert.runtime.compiler.graphs import Attempt
from vlmconvert.runtime.devices_job import DeviceLimits
from vlmconvert.runtime.sessions import Answer, Load
from vlmconvert.runtime.tokenizer_stages import TokenizerResults

from .report.model import Budget, Memory

T = TypeVar("T")


class Purpose(StrEnum):
    TARGET = "target"
    STATIC_GRAPHS = "static graphs"
    WARM_CACHE = "warm cache"
    REFERENCE = "reference"
    PATH = "path"
    SOURCE_LIKE = "the source's way"


@dataclass
class GenerationRun:
    """One load of the directory, and its answers by scenario."""

    purpose: Purpose
    load: Load
    answers: dict[str, Answer] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    failure: WorkerFailure | None = None
    failed_in: str | None = None
    """The scenario, or None if the model did not load."""

    @property
    def place(self) -> str:
        ways = [f"the {self.load.backend} backend"] if self.load.backend else []
        if self.purpose == Purpose.STATIC_GRAPHS:
            ways.append("the static graphs")
        elif self.purpose == Purpose.WARM_CACHE:
            ways.append("a warm cache")
        return f"{self.load.device_text} with {' and '.join(ways)}" if ways else self.load.device_text


@dataclass(frozen=True)
class Generation:
    runs: list[GenerationRun]
    why_no_cache: Blocked | None


@dataclass(frozen=True)
class Paths:
    runs: list[GenerationRun]
    """The target's own path comes first."""
    expected: GenerationRun | Blocked
    """What the source's code would answer with the same weights."""
    tie: float


@dataclass(frozen=True)
class Evidence(Generic[T]):
    """A key whose value is a T."""

    name: str


TOKENIZERS: Evidence[TokenizerResults] = Evidence("tokenizers")
DEVICE: Evidence[DeviceLimits | None] = Evidence("device")
"""None if this machine lacks the target's device."""
MAX_ALLOCATION: Evidence[int | None] = Evidence("largest buffer")
"""As stated, or else as the device reports it."""
PAGED_REWRITE: Evidence[tuple[str, ...] | WorkerFailure] = Evidence("paged rewrite")
"""The inputs that the paged-attention rewrite removes and that the graph still reads."""
BUDGET: Evidence[Budget] = Evidence("budget")
MEMORY: Evidence[Memory] = Evidence("memory")
COMPILATION: Evidence[list[Attempt]] = Evidence("compilation")
"""For each generation that this machine has a compiler for."""
GENERATION_RUNS: Evidence[Generation] = Evidence("generation")
PATHS: Evidence[Paths] = Evidence("paths")
ACTIVATIONS: Evidence[dict[str, tuple[str, float]] | WorkerFailure] = Evidence("activations")
"""By submodel, the layer with the largest magnitude and that magnitude."""
QUALITY: Evidence[Quality] = Evidence("quality")
"""The comparison with the source."""
