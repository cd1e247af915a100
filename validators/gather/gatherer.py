"""Gather each piece of evidence once, when the first rule needs it."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

from vlmconvert.core.worker_failure import WorkerFailure
from vlmconvert.core.workers import run_worker
from vlmconvert.families import Role, UnusableValue
from vlmconvert.ir.stray_readers import paged_attention_suspects
from vlmconvert.modeldir.directory import Blocked
from vlmconvert.modeldir.files import weights_file
from vlmconvert.modeldir.model import Model
from vlmconvert.runtime.devices import limits_of
from vlmconvert.runtime.devices_job import DeviceLimits
from vlmconvert.runtime.rewrite_job import try_paged_attention
from vlmconvert.runtime.tokenizer_inspection import inspect_tokenizers
from vlmconvert.runtime.tokenizer_stages import LENGTHS, Lengths

from ..check import Gap
from ..evidence import (
    ACTIVATIONS,
    BUDGET,
    COMPILATION,
    DEVICE,
    GENERATION_RUNS,
    MAX_ALLOCATION,
    MEMORY,
    PAGED_REWRITE,
    PATHS,
    QUALITY,
    TOKENIZERS,
    Evidence,
    Generation,
)
from ..options import Options
from ..report.model import Finding
from . import compiling, figures, generation, paths

T = TypeVar("T")


def _not_compared() -> NoReturn:
    raise Blocked("it was not compared with its source", "build with --checks quality, or validate --against SOURCE")


class Gatherer:
    def __init__(self, model: Model, options: Options, findings: Sequence[Finding]) -> None:
        """`findings` grows as the rules are applied."""
        self._model = model
        self._options = options
        self._findings = findings
        self._gathered: dict[Evidence[Any], Any] = {}
        self._work: dict[Evidence[Any], Callable[[], object]] = {
            TOKENIZERS: lambda: inspect_tokenizers(model),
            DEVICE: lambda: limits_of(model.target.device_word),
            PAGED_REWRITE: self._paged_rewrite,
            BUDGET: lambda: figures.budget(model, self._required(TOKENIZERS)),
            MAX_ALLOCATION: lambda: model.target.max_allocation or self._limits().max_allocation,
            MEMORY: lambda: figures.memory_estimate(model, model.target.memory or self._limits().memory),
            COMPILATION: lambda: compiling.compile_all(model, options),
            GENERATION_RUNS: self._generation,
            PATHS: lambda: paths.ask_each_path(model, options, {finding.rule for finding in findings}),
            ACTIVATIONS: lambda: generation.largest_activations(model, options),
            QUALITY: options.compare or _not_compared,
        }

    def gather(self, evidence: Evidence[T]) -> T | Gap:
        if evidence not in self._gathered:
            try:
                self._gathered[evidence] = self._work[evidence]()
            except (Blocked, UnusableValue) as gap:
                self._gathered[evidence] = gap
        value: T | Gap = self._gathered[evidence]
        return value

    def found(self, evidence: Evidence[T]) -> T | None:
        """Return it if a rule has needed it and it could be gathered."""
        value = self._gathered.get(evidence)
        return None if isinstance(value, Blocked | UnusableValue) else value

    def _required(self, evidence: Evidence[T]) -> T:
        value = self.gather(evidence)
        if isinstance(value, Blocked | UnusableValue):
            raise value
        return value

    def _limits(self) -> DeviceLimits:
        """Asked only for what the user has not stated, so that a broken driver need not stop a check."""
        return self._required(DEVICE) or DeviceLimits(None, None)

    def _generation(self) -> Generation:
        generation.require_running(self._model, self._options)
        lengths = self._required(TOKENIZERS).get(LENGTHS) or Lengths()
        codes = {finding.rule for finding in self._findings}
        return generation.generate_all(self._model, self._options, lengths, codes)

    def _paged_rewrite(self) -> tuple[str, ...] | WorkerFailure:
        """It takes a worker, so it is tried only on a graph that shows a suspect."""
        model = self._model
        if not model.target.pages_attention or not paged_attention_suspects(model.graph(Role.LANGUAGE)):
            return ()
        xml = model.file_of(Role.LANGUAGE)
        model.directory.local(weights_file(xml))
        try:
            return run_worker(try_paged_attention, model.directory.local(xml), silence_limit=120)
        except WorkerFailure as failure:
            return failure
