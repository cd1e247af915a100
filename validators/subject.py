"""What the rules look at: a directory, the target it is checked for, and what has been learned so far."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeVar

from vlmconvert.core.progress import Progress, silent
from vlmconvert.evaluation.agreement import Quality
from vlmconvert.families import Family, Imaging, Role, Settings, Submodel, UnusableValue, Values, family_of
from vlmconvert.ir.graph import Graph
from vlmconvert.ir.weights import describe_formats
from vlmconvert.modeldir.directory import Blocked, ModelDirectory, preprocessor_values
from vlmconvert.modeldir.files import CONFIG, PROCESSOR
from vlmconvert.modeldir.target import Target

from .report.model import Budget, Finding, Memory, Run

T = TypeVar("T")


class NotApplicable(Exception):
    """The rule has nothing to say about this family or target."""


@dataclass(frozen=True)
class Options:
    run: Literal["no", "once", "full"] = "no"
    all_weights: bool = False
    trust_remote_code: bool = False
    progress: Progress = silent
    timeout: float | None = None
    log: Path | None = None
    compare: Callable[["Subject"], Quality] | None = None
    """Measures the directory against its source."""


def family_in(directory: ModelDirectory) -> Family:
    model_type = directory.values(CONFIG).get("model_type")
    if not isinstance(model_type, str) or not re.fullmatch(r"[\w.-]{1,80}", model_type):
        raise UnusableValue(CONFIG, "model_type", model_type, "the name of a model family")
    return family_of(model_type)


def family_if_any(directory: ModelDirectory) -> Family | None:
    with contextlib.suppress(Blocked, UnusableValue):
        return family_in(directory)
    return None


@dataclass(eq=False)
class Subject:
    directory: ModelDirectory
    target: Target
    options: Options = field(default_factory=Options)
    findings: list[Finding] = field(default_factory=list)
    gaps: list[Exception] = field(default_factory=list)
    """What the running rule had to leave out."""
    runs: list[Run] = field(default_factory=list)
    budget: Budget | None = None
    memory: Memory | None = None
    quality: Quality | None = None
    _learned: dict[Callable[..., Any], Any] = field(default_factory=dict)

    @contextlib.contextmanager
    def part(self) -> Iterator[None]:
        """One part of a rule. If it is blocked, the other parts still run and the gap is reported."""
        try:
            yield
        except (Blocked, UnusableValue) as gap:
            self.gaps.append(gap)

    def once(self, investigate: Callable[["Subject"], T]) -> T:
        """The result of a costly look that several rules share."""
        if investigate not in self._learned:
            self._learned[investigate] = investigate(self)
        result: T = self._learned[investigate]
        return result

    @property
    def family(self) -> Family:
        return family_in(self.directory)

    @property
    def config(self) -> Values:
        return self.directory.values(CONFIG)

    @property
    def imaging(self) -> Imaging:
        if self.family.imaging is None:
            raise Blocked(f"how {self.family.title} takes images is not known")
        return self.family.imaging

    @property
    def settings(self) -> Settings:
        rows = None
        with contextlib.suppress(Blocked):
            output = self.graph(self.family.image_rows_from or Role.VISION).output()
            rows = output.axis(1) if output and output.shape and len(output.shape) == 3 else None
        preprocessor = preprocessor_values(self.directory, self.target)
        processor = self.directory.values(PROCESSOR, optional=True)
        return Settings(
            self.config, preprocessor, processor, self.target.genai, rows, not self.target.is_before((2026, 1))
        )

    @functools.cached_property
    def submodels(self) -> tuple[Submodel, ...]:
        """The family's, or without a usable config.json those that every family has."""
        try:
            family = self.family
        except (Blocked, UnusableValue):
            family = family_of("")
        return tuple(part for part in family.submodels if part.required or part.xml in self.directory.sizes)

    def file_of(self, name: str) -> str:
        return next((part.xml for part in self.submodels if part.name == name), f"openvino_{name}_model.xml")

    def graph(self, name: str) -> Graph:
        return self.directory.graph(self.file_of(name))

    def graphs(self, files: list[str] | None = None) -> Iterator[tuple[str, Graph]]:
        """Each graph that can be read, by default the submodels'."""
        for file in [part.xml for part in self.submodels] if files is None else files:
            graph = None
            with self.part():
                graph = self.directory.graph(file)
            if graph:
                yield file, graph

    def submodel_table(self) -> list[tuple[str, str, int]]:
        """The name, the formats as read from the graph, and the bytes of each submodel that can be read."""
        rows, sizes = [], self.directory.sizes
        for part in self.submodels:
            with contextlib.suppress(Blocked):
                formats = describe_formats(self.directory.graph(part.xml))
                rows.append((part.name, formats, sizes[part.xml] + sizes.get(part.bin, 0)))
        return rows

    def text_count(self, key: str) -> int | None:
        """A size of the language model, as config.json states it."""
        return self.config.optional_count(self.family.text_key(self.config, key))

    def has_finding(self, *rules: str) -> bool:
        return any(finding.rule in rules for finding in self.findings)

    def require_genai(self) -> None:
        if not self.target.genai:
            raise NotApplicable("it concerns OpenVINO GenAI and OVMS")
