"""The stream engine: trace the architecture without its weights, and stream the weights through the result.

One worker traces, and another streams each submodel as soon as it is traced. They meet in the folder of traced
skeletons. A skeleton is whole once its bindings file exists, and the file TRACE_ENDED says that no more will come.
Skeletons are cached, so a second build of the same architecture only streams.
"""

import hashlib
import json
import shutil
import threading
from dataclasses import replace
from pathlib import Path
from typing import Any

from vlmconvert.core import cache_entries as cache
from vlmconvert.core.cache_keys import cache_key
from vlmconvert.core.hashes import FileRecord, sha256_of
from vlmconvert.core.progress import Step
from vlmconvert.core.textfiles import read_json_object, write_json
from vlmconvert.modeldir.files import CONFIG, GENERATION

from ..compress.write_job import TRACE_ENDED, Assemble, assemble
from ..jobs import JobFailed, JobRunner, in_background
from ..output.small_files import collect_small_files
from ..plan.compression import SubmodelPlan
from ..plan.model import Plan
from ..plan.streaming import traced_with_values
from ..skeleton.model import Binding, Unstreamable, bindings_file
from ..skeleton.reader import WeightReader, not_finite
from ..source.tensors import Tensor
from .stand_ins import bytes_of
from .weightless_job import LEARNED, WeightlessTrace, save_processors, trace_weightless
from .whole import trace_request

_VOLATILE = ("_name_or_path", "transformers_version")


def export(plan: Plan, source: Path, weights: WeightReader, folder: Path, runner: JobRunner) -> dict[str, FileRecord]:
    """Returns the record of the largest .bin. Raises Unstreamable."""
    build = _Build(plan, source, weights, folder, runner)
    records = build.run()
    for part in build.parts:
        if (
            not bindings_file(build.formatted / part.submodel.xml).exists() or part.compression.ratio < 1
        ):  # other weights may rank the layers otherwise
            continue
        cache.store(
            build.format_key(part),
            f"{part.submodel.name} in {part.compression.plain}",
            _skeleton_files(build.formatted / part.submodel.xml),
        )
    return records


def _skeleton_files(xml: Path) -> list[Path]:
    return [xml, xml.with_suffix(".bin"), bindings_file(xml)] if bindings_file(xml).exists() else []


def _stable(config: Any) -> Any:
    return (
        {key: _stable(value) for key, value in config.items() if key not in _VOLATILE}
        if isinstance(config, dict)
        else config
    )


def _identity(source: Path, tensor: Tensor, real: frozenset[str]) -> tuple[str, tuple[int, ...], str, str]:
    """What a traced graph depends on."""
    values = hashlib.sha256(bytes_of(source, tensor)).hexdigest() if tensor.name in real else ""
    return tensor.name, tensor.shape, tensor.dtype.name, values


class _Build:
    def __init__(self, plan: Plan, source: Path, weights: WeightReader, folder: Path, runner: JobRunner) -> None:
        tensors = tuple(weights.tensors.values())
        self.plan = plan
        self.source = source
        self.folder = folder
        self.weights = weights
        self.tensors = tensors
        self.weight_files = {*plan.source.stored.files, *(tensor.file for tensor in tensors)}
        self.real = traced_with_values(tensors, plan.source.family)
        self.runner = runner
        self.traced = runner.folder / "skeletons"
        self.formatted = runner.folder / "formatted"
        self.parts = plan.submodels
        self.label = f"{plan.source.model_type} of {sum(tensor.count for tensor in tensors) / 1e6:,.0f} M weights"
        versions = plan.toolchain.pins
        small = plan.source.small_files
        hashes = {
            path.name: sha256_of(path)
            for path in sorted(source.iterdir())
            if path.name not in (CONFIG, GENERATION, *self.weight_files) and not path.name.endswith(".index.json")
        }
        code = hashes if plan.source.family.remote_code else {}  # which may also read the tokenizer
        shapes = sorted(_identity(weights.folder, tensor, self.real) for tensor in tensors)
        config = _stable(read_json_object(source / CONFIG))
        self.graph_key = cache_key(
            "graphs", [trace_weightless], config, shapes, code, versions, GENERATION in small, plan.source.dtype.name
        )
        self.processor_key = cache_key("processor", [save_processors], config, hashes, versions)

    def format_key(self, part: SubmodelPlan) -> str:
        return cache_key("format", [assemble], self.graph_key, part.submodel.name, part.compression.plain.as_recipe())

    def run(self) -> dict[str, FileRecord]:
        """Tracing keeps one core busy. The other streams each submodel as soon as it is traced."""
        is_cached = cache.restore(self.graph_key, self.traced)
        traced = threading.Event()
        if is_cached:
            self.runner.progress(Step("Using the cached graphs"))
            (self.traced / TRACE_ENDED).touch()
            traced.set()

        def report(step: Step) -> None:
            if traced.is_set():
                self.runner.progress(step)

        def stream(quiet: JobRunner) -> dict[str, FileRecord]:
            return self._assemble(replace(quiet, progress=report))

        with in_background(self.runner, stream, gives_way=not is_cached) as streaming:
            if is_cached:
                self._restore_processor()
            else:
                self._keep_trace(self._trace())
                traced.set()
            self._write_small_files()
            return streaming.result()

    def _restore_processor(self) -> None:
        processor = self.runner.folder / "processor"
        if not cache.restore(self.processor_key, processor):
            request = trace_request(self.plan, self.source, processor)
            self.runner.run(save_processors, request, "Reading the processor", self.plan.toolchain)
            self._store_processor(processor)
        for path in processor.iterdir():
            shutil.copyfile(path, self.traced / path.name)

    def _trace(self) -> str | None:
        family = self.plan.source.family
        unused = f"{family.unused_tensors}|{family.unexported_tensors}"
        # The exporter gets a folder without the weights, so that a cached graph holds no value that its key lacks.
        bare = Path(shutil.copytree(self.source, self.runner.folder / "bare", ignore=lambda *_: self.weight_files))
        request = WeightlessTrace(
            trace_request(self.plan, bare, self.traced), self.weights.folder, self.tensors, self.real, unused
        )
        try:
            stage = "Starting optimum-intel"
            return self.runner.run(trace_weightless, request, stage, self.plan.toolchain, lean_heap=True)
        except JobFailed as error:  # a model's own code may insist on its real weights
            raise Unstreamable(f"tracing without them failed ({error.message.rstrip('.')})") from error

    def _keep_trace(self, refusal: str | None) -> None:
        planned = {part.submodel.xml for part in self.parts}
        graphs = sorted(self.traced.glob("openvino_*.xml"))
        required = {part.submodel.xml for part in self.parts if part.submodel.required}
        if not refusal and not required <= {xml.name for xml in graphs} <= planned:
            refusal = "the export has other submodels than the family is known to have"
        if refusal:
            raise Unstreamable(refusal)
        own = [path for path in (self.traced / name for name in (CONFIG, GENERATION, LEARNED)) if path.exists()]
        cache.store(
            self.graph_key,
            f"graphs of {self.label}",
            [*own, *(file for xml in graphs for file in _skeleton_files(xml))],
        )
        self._store_processor(self.traced)
        (self.traced / TRACE_ENDED).touch()

    def _store_processor(self, folder: Path) -> None:
        files = [
            path
            for path in folder.iterdir()
            if path.name not in (CONFIG, GENERATION, LEARNED) and not path.name.startswith("openvino_")
        ]
        cache.store(self.processor_key, f"processor of {self.label}", [path for path in files if path.is_file()])

    def _write_small_files(self) -> None:
        # The trace saw no generation config, so the source's own stands.
        internal = [LEARNED, TRACE_ENDED]
        if (self.source / GENERATION).exists():
            internal.append(GENERATION)
        collect_small_files(self.source, self.traced, self.folder, leave_out=internal)
        config = read_json_object(self.folder / CONFIG)
        for key, learned in json.loads((self.traced / LEARNED).read_bytes()).items():
            count = self.weights.tensors[learned["tensor"]].count
            values = self.weights.floats(Binding(learned["tensor"]), 0, count)
            if not (abs(values) < float("inf")).all():
                raise not_finite(learned["tensor"])
            config[key] = values.reshape(learned["shape"]).tolist()
        write_json(self.folder / CONFIG, config)

    def _assemble(self, runner: JobRunner) -> dict[str, FileRecord]:
        self.formatted.mkdir(exist_ok=True)
        for part in self.parts:
            cache.restore(self.format_key(part), self.formatted)
        sizes = {part.submodel.name: self.plan.needs.output[part.submodel.name] for part in self.parts}
        largest_first = tuple(sorted(self.parts, key=lambda part: -sizes[part.submodel.name]))
        request = Assemble(largest_first, self.traced, self.formatted, self.weights, self.folder, sum(sizes.values()))
        return runner.run(assemble, request, "Starting to stream the weights")
