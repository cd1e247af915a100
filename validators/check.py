"""One rule at work: what it may read besides the model, and what it had to leave out."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from vlmconvert.families import UnusableValue
from vlmconvert.ir.graph import Graph
from vlmconvert.kinds import Device
from vlmconvert.modeldir.directory import Blocked
from vlmconvert.modeldir.model import Model

from .evidence import Evidence
from .report.model import Finding

T = TypeVar("T")
Gap = Blocked | UnusableValue


class NotApplicable(Exception):
    """The rule has nothing to say about this family or target."""


def require_genai(model: Model) -> None:
    if not model.target.genai:
        raise NotApplicable("it concerns OpenVINO GenAI and OVMS")


def require_gpu(model: Model) -> None:
    if model.target.device != Device.GPU:
        raise NotApplicable("it concerns the GPU")


def require_npu(model: Model) -> None:
    if model.target.device != Device.NPU:
        raise NotApplicable("it concerns the NPU")


@dataclass
class Check:
    _model: Model
    _evidence: Mapping[Evidence[Any], Any]
    """What the rule has named under `needs`. In place of a value stands the Gap that prevented it."""
    findings: Sequence[Finding]
    """Those so far."""
    all_weights: bool
    gaps: list[Gap] = field(default_factory=list)

    def read(self, evidence: Evidence[T]) -> T:
        value: T | Gap = self._evidence[evidence]
        if isinstance(value, Blocked | UnusableValue):
            raise value
        return value

    def leave_out(self, *reasons: str) -> None:
        """Go on, and have the rule reported as skipped in part."""
        self.gaps += map(Blocked, reasons)

    @contextlib.contextmanager
    def part(self) -> Iterator[None]:
        """One part of a rule. If it is blocked, the other parts still run and the gap is reported."""
        try:
            yield
        except (Blocked, UnusableValue) as gap:
            self.gaps.append(gap)

    def graphs(self, files: list[str] | None = None) -> Iterator[tuple[str, Graph]]:
        """Yield each graph that can be read, by default the submodels'."""
        if files is None:
            files = [submodel.xml for submodel in self._model.submodels]
        for file in files:
            graph = None
            with self.part():
                graph = self._model.directory.graph(file)
            if graph:
                yield file, graph

    def has_finding(self, *rules: str) -> bool:
        return any(finding.rule in rules for finding in self.findings)
