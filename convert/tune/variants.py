"""The source exported uncompressed, each submodel in any other setting, and folders that mix them."""

import functools
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from vlmconvert.core.paths import link
from vlmconvert.core.toolchains import with_peft
from vlmconvert.kinds import F32, Checks, WeightFormat

from ..compress.nncf_job import Compress, compress
from ..engines.select import export, prepare_source
from ..jobs import JobRunner
from ..plan.model import Compression, Plan, SubmodelPlan
from ..plan.needs import estimate_needs
from ..source.gathering import adapter_folder, unmerged_folder
from ..trace.full_job import trace_request
from ..trace.unmerged_job import UnmergedTrace, trace_unmerged


class VariantStore:
    """Each thing is made when it is first needed."""

    def __init__(self, plan: Plan, runner: JobRunner) -> None:
        self.plan, self.runner = plan, runner
        self.notes: list[str] = []
        """What the uncompressed export changed in the source's settings."""
        self.engine = plan.engine
        self._variants: dict[tuple[str, Compression], Path] = {}

    def new_folder(self, label: str) -> Path:
        return Path(tempfile.mkdtemp(prefix=f"{label}-", dir=self.runner.folder))

    @functools.cached_property
    def source(self) -> Path:
        return prepare_source(self.plan, self.runner)

    @functools.cached_property
    def uncompressed(self) -> Path:
        plan, stored = self.plan, Compression(WeightFormat.STORED)
        parts = tuple(replace(part, compression=stored, onnx=None, ladder=()) for part in plan.submodels)
        plan = replace(plan, submodels=parts, needs=estimate_needs(plan.source, parts, Checks.STATIC, plan.engine))
        runner = replace(self.runner, folder=self.new_folder("uncompressed"))
        (folder := runner.folder / "model").mkdir()
        self.engine = export(plan, self.source, folder, runner, self.notes)[0].engine
        return folder

    @functools.cached_property
    def unmerged(self) -> Path:
        """As `uncompressed`, but traced from PEFT's own layers, so that it owes nothing to our merge."""
        traced = self.new_folder("unmerged")
        trace = replace(trace_request(self.plan, unmerged_folder(self.source), traced), dtype=F32)
        request = UnmergedTrace(trace, adapter_folder(self.source))
        stage = "Exporting the source with its adapter unmerged"
        self.runner.run(trace_unmerged, request, stage, with_peft(self.plan.toolchain))
        return self.mixed(self.uncompressed, {part.submodel.name: traced for part in self.plan.submodels})

    def variant(self, part: SubmodelPlan, activations: tuple[Path, ...]) -> Path:
        """A folder with this one submodel."""
        key = part.submodel.name, part.compression
        if key not in self._variants:
            request = Compress((part,), self.uncompressed, self.new_folder(key[0]), activations)
            self.runner.run(compress, request, part.stage)
            self._variants[key] = request.output
        return self._variants[key]

    def mixed(self, base: Path, others: Mapping[str, Path]) -> Path:
        """Links to the files of `base`, with each named submodel taken from another folder."""
        files = {path.name: path for path in base.iterdir() if path.is_file()}
        for name, other in others.items():
            submodel = self.plan.source.family.submodel(name)
            files |= {file: other / file for file in (submodel.xml, submodel.bin) if (other / file).exists()}
        folder = self.new_folder("mixed")
        for name, path in files.items():
            link(path, folder / name)
        return folder
