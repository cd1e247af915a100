"""Score folders against the source, find the submodel that loses most, and record activations to calibrate on."""

import functools
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from vlmconvert.core import cache_entries
from vlmconvert.core.cache import Part, writable_folder
from vlmconvert.core.cache_keys import cache_key
from vlmconvert.core.errors import UsageError
from vlmconvert.core.hashes import sha256_of
from vlmconvert.core.images import thumbnail
from vlmconvert.core.progress import Step
from vlmconvert.core.toolchains import Toolchain, with_peft
from vlmconvert.core.wording import byte_size, counted
from vlmconvert.core.worker_messages import Emit
from vlmconvert.evaluation import agreement_job
from vlmconvert.evaluation.agreement import IN_TRANSFORMERS, ProbeResult, Quality, Swap, Thumbnails, Trial, worst_probes
from vlmconvert.evaluation.agreement_job import ScoringRequest, answer_file, is_stored, record_answers, stored_file
from vlmconvert.evaluation.conversations_job import Conversations, answer_conversations
from vlmconvert.evaluation.paths import PathResult
from vlmconvert.evaluation.said import Said
from vlmconvert.evaluation.scorers import ScoredModel
from vlmconvert.modeldir.directory import Blocked, open_directory
from vlmconvert.modeldir.files import CONFIG
from vlmconvert.modeldir.model import Model, family_if_any
from vlmconvert.modeldir.rotation import is_rotated
from vlmconvert.runtime.paths import compared_scenarios
from vlmconvert.runtime.sessions import Answer
from vlmconvert.samples.sample import Sample

from ..plan.needs import reference_fits, reference_memory, streams_reference
from ..plan.quality import runs_remote_code
from ..source.gathering import adapter_folder, unmerged_folder
from ..weights.merge_job import merge
from .feeding import Feeding
from .shipped import compare_as_shipped
from .task import score_task
from .variants import VariantStore

T = TypeVar("T")
_READING_JOBS = (merge, agreement_job.record_reference, record_answers)


class Comparison:
    def __init__(self, variants: VariantStore) -> None:
        self.variants = variants
        self.plan = variants.plan
        self.runner = variants.runner
        self.feeding = Feeding(variants)
        self._scored: list[Sample] = []
        source = self.plan.source
        fits = reference_fits(source)
        self._is_streamed = streams_reference(source)
        needs_export = source.is_openvino or source.family.remote_code or not source.family.has_auto_class
        self._in_transformers = self._is_streamed or (fits and not needs_export)
        self._in_peft = fits and source.adapter is not None

    def measure(self, model: Model, thumbnails: Thumbnails, trials: tuple[Trial, ...] = ()) -> Quality:
        """Score a finished model. If it falls short, score it again with each submodel swapped for the source's.

        `thumbnails` gets those of the worst probes. Raises Blocked if no probe can be scored.
        """
        quality = self.score(model.directory.path, "Comparing with the source", thorough=True)
        quality = replace(self.with_task(model, quality), paths=self._paths(model))
        for index in worst_probes(quality):
            thumbnails[index] = list(map(thumbnail, self._scored[index].open_images()))
        # A swap loads the uncompressed language model whole.
        can_swap = not self._is_streamed and not model.family.relabel
        swaps = tuple(self._swaps(model)) if quality.falls_short and can_swap else ()
        return replace(quality, swaps=swaps, trials=trials)

    def with_task(self, model: Model, quality: Quality) -> Quality:
        """Add what depends on the model as it ships."""
        quality = replace(quality, lower_resolution=self.feeding.lower_resolution(model))
        return replace(quality, task=score_task(model, self.plan, quality, self.runner))

    def _paths(self, model: Model) -> tuple[PathResult, ...]:
        scenarios, _ = compared_scenarios(model)
        shipped = model.resolution
        inputs = self._key("conversations"), shipped, list(map(repr, scenarios))
        key = cache_key("conversations", [answer_conversations], inputs)
        answers = cache_entries.recall(key)
        if answers is None:
            reference = self.feeding.with_settings(self._reference_model(), shipped)
            request = Conversations(reference, tuple(scenarios), self.runner.folder / "encoded")
            said = self.runner.run(answer_conversations, request, "Asking the source", self._source_toolchain)
            answers = {name: (answer.tokens, answer.prompt_tokens) for name, answer in said.items()}
            cache_entries.store(key, "the source's conversations", [], answers)
        expected = {name: Answer("", tokens, 0, length, finished=True) for name, (tokens, length) in answers.items()}
        return compare_as_shipped(model, scenarios, expected, self.plan, self.runner)

    def _swaps(self, model: Model) -> Iterator[Swap]:
        uncompressed = self.variants.in_basis(self._is_rotated(model.directory.path)).uncompressed
        for submodel in model.submodels:
            if (uncompressed / submodel.xml).exists():
                mixed = self.variants.mixed(model.directory.path, {submodel: uncompressed})
                swapped = self.score(mixed, f"Comparing with {submodel.name} swapped for the source's")
                yield Swap(submodel.name, swapped.top1, swapped.kl)

    def score(self, folder: Path, stage: str, *, thorough: bool = False) -> Quality:
        model = replace(self._model(folder), is_rotated=self._is_rotated(folder))
        results = self._run(agreement_job.score, model, self.feeding.probes, self._reference, stage, thorough=thorough)
        pairs = list(zip(self.feeding.probes, results, strict=True))
        self._scored = [probe for probe, result in pairs if isinstance(result, ProbeResult)]
        reasons = Counter(result for result in results if isinstance(result, str))
        # Without their names, which may be private, since the manifest records what was skipped.
        left_out = tuple(f"{counted(count, 'probe')} left out: {reason}" for reason, count in reasons.items())
        if not self._scored and self.plan.quality.floors:
            raise UsageError(f"The floors cannot be checked, with {left_out[0]}.", "Give probes that the model takes.")
        if not self._scored:
            raise Blocked(left_out[0])
        if self.plan.source.adapter and not self._in_peft:
            needed = byte_size(reference_memory(self.plan.source))
            left_out += (f"the merge of the adapter was not checked, since running it in PEFT takes about {needed}",)
        return Quality(
            reference=self.reference_name,
            probes=tuple(result for result in results if isinstance(result, ProbeResult)),
            built_in=self.plan.quality.probes is None,
            floors=self.plan.quality.floors,
            left_out=left_out,
        )

    def _is_rotated(self, folder: Path) -> bool:
        """Against the source, which may be a rotated directory itself."""
        return is_rotated(open_directory(folder).values(CONFIG)) and not self.plan.source.is_openvino

    def source_answers(self) -> tuple[Said, ...]:
        """To each probe."""
        store = self._store("answers")
        probes = self.feeding.probes
        kept = [Said.read(answer_file(store, probe)) for probe in probes]
        missing = [probe for probe, said in zip(probes, kept, strict=True) if said is None]
        new = iter(self._ask_source(record_answers, missing, store) if missing else ())
        return tuple(said or next(new) for said in kept)

    @property
    def reference_name(self) -> str:
        if self.plan.source.is_openvino:
            return "the source directory"
        name = IN_TRANSFORMERS if self._in_transformers else "the source's uncompressed export"
        if self.plan.source.stored.packing:
            return f"{name}, with its 4-bit weights as vlmconvert unpacked them"
        if self._in_peft:
            return f"{name}, with the adapter unmerged in PEFT"
        return f"{name}, with the adapter as vlmconvert merged it" if self.plan.source.adapter else name

    def activations(self, basis: VariantStore) -> tuple[Path, ...]:
        samples = self.feeding.calibration(self.plan.quality.calibration_samples)
        store = self._store("activations" if basis is self.variants else "rotated-activations")
        if missing := [sample for sample in samples if not is_stored(store, sample)]:
            model = self._model(basis.uncompressed)
            self._run(agreement_job.record_activations, model, missing, store, "Recording activations to calibrate on")
        return tuple(stored_file(store, sample) for sample in samples)

    @functools.cached_property
    def _reference(self) -> Path:
        store = self._store("checkpoint" if self._in_transformers else "export")
        if missing := [probe for probe in self.feeding.probes if not is_stored(store, probe)]:
            self._ask_source(agreement_job.record_reference, missing, store)
        return store

    def _ask_source(self, job: Callable[[ScoringRequest, Emit[Step]], T], samples: list[Sample], store: Path) -> T:
        return self._run(job, self._reference_model(), samples, store, "Asking the source", self._source_toolchain)

    @property
    def _source_toolchain(self) -> Toolchain:
        return with_peft(self.plan.toolchain) if self._in_peft else self.plan.toolchain

    def _reference_model(self) -> ScoredModel:
        source = self.variants.source
        if not self._in_transformers:
            return self._model(self.variants.unmerged if self._in_peft else self.variants.uncompressed)
        if self._in_peft:
            unmerged = self.feeding.model(unmerged_folder(source))
            return replace(unmerged, is_checkpoint=True, adapter=adapter_folder(source))
        return replace(self.feeding.model(source), is_checkpoint=True, is_streamed=self._is_streamed)

    def _store(self, kind: str) -> Path:
        store = writable_folder(Part.RESUMABLE) / self._key(kind)
        store.mkdir(exist_ok=True)
        return store

    def _key(self, kind: str) -> str:
        drives_as_genai = self.plan.target.genai and self._drives_graphs
        settings = self.plan.quality.answer_tokens, self.feeding.cap, drives_as_genai, self.reference_name
        processor = {path.name: sha256_of(path) for path in self.feeding.processor.iterdir() if path.is_file()}
        reads_export = kind.endswith("activations") or not self._in_transformers
        jobs = (*_READING_JOBS, VariantStore) if reads_export else _READING_JOBS
        return cache_key(kind, jobs, self.plan.source.identity, processor, settings, self.plan.toolchain.pins)

    def _run(
        self,
        job: Callable[[ScoringRequest, Emit[Step]], T],
        model: ScoredModel,
        samples: list[Sample],
        store: Path,
        stage: str,
        toolchain: Toolchain | None = None,
        *,
        thorough: bool = False,
    ) -> T:
        memo = self.runner.folder / "encoded"
        tokens = self.plan.quality.answer_tokens
        request = ScoringRequest(model, tuple(samples), store, memo, stage, tokens, thorough)
        return self.runner.run(job, request, stage, toolchain or self.plan.toolchain)

    def _model(self, folder: Path) -> ScoredModel:
        family = family_if_any(open_directory(folder)) or self.plan.source.family
        # optimum-intel cannot load a model in a form for GenAI, and would feed some families wrongly.
        feeds_itself = family.relabel or family.carried or family.optimum_fault or self._drives_graphs
        return self.feeding.model(folder, self.feeding.graph_load(folder) if feeds_itself else None)

    @property
    def _drives_graphs(self) -> bool:
        return self.plan.source.family.remote_code and not runs_remote_code(self.plan.source.family)
