"""The stream engine: trace the architecture without its weights.

Skeletons are cached, so a second build of the same architecture only streams.
"""

import functools
import hashlib
import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from vlmconvert.core import cache_entries
from vlmconvert.core.cache_keys import cache_key
from vlmconvert.core.hashes import sha256_of
from vlmconvert.core.progress import Step
from vlmconvert.core.textfiles import read_json_object, write_json
from vlmconvert.modeldir.files import CONFIG, GENERATION

from ..jobs import JobFailed, JobRunner
from ..output.small_files import collect_small_files
from ..plan.model import Plan
from ..plan.streaming import traced_with_values
from ..skeleton.model import Binding, Unstreamable, files_of
from ..skeleton.reader import WeightReader, not_finite
from ..skeleton.traced import Traced
from ..source.tensors import Tensor
from ..source.weight_files import tensors_in
from ..weights.model import Weights
from .generic_job import WeightlessGenericTrace, trace_generic_weightless
from .stand_ins import bytes_of
from .weightless_job import LEARNED, WeightlessTrace, save_processors, trace_weightless
from .whole import generic_request, trace_request

_VOLATILE = ("_name_or_path", "transformers_version")
_OF_THE_GRAPHS = (CONFIG, GENERATION, LEARNED)
"""The small files that depend on the architecture. The others are the processor's."""


def _stable(config: Any) -> Any:
    if not isinstance(config, dict):
        return config
    return {key: _stable(value) for key, value in config.items() if key not in _VOLATILE}


def _identity(source: Path, tensor: Tensor, real: frozenset[str]) -> tuple[str, tuple[int, ...], str, str]:
    """What a traced graph depends on."""
    values = hashlib.sha256(bytes_of(source, tensor)).hexdigest() if tensor.name in real else ""
    return tensor.name, tensor.shape, tensor.dtype.name, values


class WeightlessExport:
    def __init__(self, plan: Plan, weights: Weights, runner: JobRunner) -> None:
        source = weights.folder
        self.plan = plan
        self.source = source
        self.reader = weights.reader or WeightReader(source, {one.name: one for one in tensors_in(source)})
        self.tensors = tuple(self.reader.tensors.values())
        self.weight_files = {*plan.source.stored.files, *(tensor.file for tensor in self.tensors)}
        self.real = traced_with_values(self.tensors, plan.source.family)
        self.label = f"{plan.source.model_type} of {sum(tensor.count for tensor in self.tensors) / 1e6:,.0f} M weights"
        hashes = {
            path.name: sha256_of(path)
            for path in sorted(source.iterdir())
            if path.name not in (CONFIG, GENERATION, *self.weight_files) and not path.name.endswith(".index.json")
        }
        code = hashes if plan.source.family.remote_code else {}  # which may also read the tokenizer
        shapes = sorted(_identity(self.reader.folder, tensor, self.real) for tensor in self.tensors)
        config = _stable(read_json_object(source / CONFIG))
        loading = plan.toolchain.pins, GENERATION in plan.source.small_files, plan.source.dtype.name
        job = trace_generic_weightless if plan.source.carried else trace_weightless
        self.graph_key = cache_key("graphs", [job], config, shapes, code, loading, repr(plan.source.carried))
        self.processor_key = cache_key("processor", [save_processors], config, hashes, plan.toolchain.pins)
        self.traced = runner.new_folder("skeletons")
        self.is_cached = cache_entries.restore(self.graph_key, self.traced)

    def run(self, folder: Path, runner: JobRunner, send: Callable[[Traced], None]) -> None:
        """Send each skeleton as soon as it is whole, and write the small files to `folder`. Raises Unstreamable."""
        sizes = {part.submodel.xml: self.plan.needs.output[part.submodel.name] for part in self.plan.submodels}

        def hand_on(xml: Path) -> None:
            if xml.name in sizes:
                send(Traced(xml, self.reader, self.graph_key))

        if self.is_cached:
            runner.progress(Step("Using the cached graphs"))
            for xml in sorted(self.traced.glob("*.xml"), key=lambda xml: -sizes.get(xml.name, 0)):
                hand_on(xml)
            self._restore_processor(runner)
        else:
            self._trace(runner, hand_on)
            self._keep_trace()
        self._write_small_files(folder)

    def _restore_processor(self, runner: JobRunner) -> None:
        if not self.plan.source.carried and not cache_entries.restore(self.processor_key, self.traced):
            processor = runner.new_folder("processor")
            request = trace_request(self.plan, self.source, processor)
            runner.run(save_processors, request, "Reading the processor", self.plan.toolchain)
            self._store_processor(processor)
            shutil.copytree(processor, self.traced, dirs_exist_ok=True)

    def _trace(self, runner: JobRunner, hand_on: Callable[[Path], None]) -> None:
        family = self.plan.source.family
        unused = f"{family.unused_tensors}|{family.unexported_tensors}"
        # The exporter gets a folder without the weights, so that a cached graph holds no value that its key lacks.
        bare = runner.new_folder("bare")
        shutil.copytree(self.source, bare, ignore=lambda *_: self.weight_files, dirs_exist_ok=True)
        run = functools.partial(runner.run, toolchain=self.plan.toolchain, lean_heap=True, on=hand_on)
        weights = self.reader.folder, self.tensors, self.real
        try:
            if family.carried:
                generic = WeightlessGenericTrace(generic_request(self.plan, bare, self.traced), *weights)
                refusal = run(trace_generic_weightless, generic, "Starting the generic exporter")
            else:
                request = WeightlessTrace(trace_request(self.plan, bare, self.traced), *weights, unused)
                refusal = run(trace_weightless, request, "Starting optimum-intel")
        except JobFailed as error:  # a model's own code may insist on its real weights
            raise Unstreamable(f"tracing without them failed ({error.message.rstrip('.')})") from error
        if refusal:
            raise Unstreamable(refusal)

    def _keep_trace(self) -> None:
        graphs = sorted(self.traced.glob("openvino_*.xml"))
        planned = {part.submodel.xml for part in self.plan.submodels}
        required = {part.submodel.xml for part in self.plan.submodels if part.submodel.required}
        if not required <= {xml.name for xml in graphs} <= planned:
            raise Unstreamable("the export has other submodels than the family is known to have")
        files = [self.traced / name for name in _OF_THE_GRAPHS if (self.traced / name).exists()]
        files += [file for xml in graphs for file in files_of(xml)]
        cache_entries.store(self.graph_key, f"graphs of {self.label}", files)
        if not self.plan.source.carried:
            self._store_processor(self.traced)

    def _store_processor(self, folder: Path) -> None:
        files = [path for path in folder.iterdir() if path.is_file() and not path.name.startswith("openvino_")]
        own = [path for path in files if path.name not in _OF_THE_GRAPHS]
        cache_entries.store(self.processor_key, f"processor of {self.label}", own)

    def _write_small_files(self, folder: Path) -> None:
        # The trace saw no generation config, so the source's own stands.
        internal = [LEARNED, GENERATION] if (self.source / GENERATION).exists() else [LEARNED]
        collect_small_files(self.source, self.traced, folder, leave_out=internal)
        if self.plan.source.carried:
            return
        config = read_json_object(folder / CONFIG)
        for key, learned in json.loads((self.traced / LEARNED).read_bytes()).items():
            count = self.reader.tensors[learned["tensor"]].count
            values = self.reader.floats(Binding(learned["tensor"]), 0, count)
            if not (abs(values) < float("inf")).all():
                raise not_finite(learned["tensor"])
            config[key] = values.reshape(learned["shape"]).tolist()
        write_json(folder / CONFIG, config)
