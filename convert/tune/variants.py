"""The source exported uncompressed, each submodel in any other setting, and folders that mix them."""

import functools
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from vlmconvert.core.paths import link
from vlmconvert.core.toolchains import with_peft
from vlmconvert.families import Submodel
from vlmconvert.kinds import F32, Checks, WeightFormat
from vlmconvert.modeldir.files import weights_file

from ..compress.calibrate_job import Calibrate, calibrate
from ..compress.stage import write
from ..export.full_job import trace
from ..export.tracing import Exported, tracing
from ..export.whole import graph_of, trace_request
from ..jobs import JobRunner
from ..layerwise.stage import rotated_source
from ..output.finish import finish
from ..output.tokenizer import converting_tokenizer
from ..passes.speeding import speed_up
from ..passes.stage import run_passes
from ..plan.compression import Compression, SubmodelPlan
from ..plan.model import Plan
from ..plan.needs import estimate_needs
from ..source.gathering import adapter_folder, unmerged_folder
from ..weights.model import Weights

_STORED = Compression(WeightFormat.STORED)


class VariantStore:
    """Each thing is made when it is first needed."""

    def __init__(self, plan: Plan, source: Path, runner: JobRunner) -> None:
        self.plan = plan
        self.source = source
        self.runner = runner
        self._variants: dict[tuple[str, Compression], Path] = {}

    def in_basis(self, is_rotated: bool) -> "VariantStore":
        """Submodels of the rotated source and of the source as it is cannot be mixed, so each has its own store."""
        return self._rotated if is_rotated else self

    @functools.cached_property
    def _rotated(self) -> "VariantStore":
        return VariantStore(self.plan, rotated_source(self.plan, self.source, self.runner), self.runner)

    @property
    def uncompressed(self) -> Path:
        """A finished directory in the source's own precision."""
        return self._uncompressed_export[0]

    @functools.cached_property
    def _uncompressed_export(self) -> tuple[Path, Exported]:
        parts = tuple(replace(part, compression=_STORED, onnx=None, ladder=()) for part in self.plan.submodels)
        needs = estimate_needs(self.plan.source, parts, Checks.STATIC, self.plan.engine)
        plan = replace(self.plan, submodels=parts, needs=needs)
        runner = self.runner
        folder = runner.new_folder("uncompressed")
        with (
            converting_tokenizer(plan, self.source, runner) as tokenizer,
            tracing(plan, Weights(self.source), folder, runner) as traced,
        ):
            write(plan, run_passes(plan.passes, traced.graphs(), traced.runner), folder, traced.runner)
            changes = finish(folder, plan, tokenizer())
        exported = traced.ended.result()
        return folder, replace(exported, notes=(*exported.notes, *changes))

    def with_speedups(self) -> Path:
        """`uncompressed` after the passes for speed, which a build runs last."""
        edited = {file for chosen in self.plan.passes if chosen.definition.is_speedup for file in chosen.files}
        folder = self.mixed(self.uncompressed, {})
        for file in (*edited, *map(weights_file, edited)):
            (folder / file).unlink()
            shutil.copyfile(self.uncompressed / file, folder / file)
        speed_up(self.plan.passes, folder, self.runner)
        return folder

    def copy_out(self, mixed: Path, folder: Path) -> Exported:
        """Fill `folder` from a mixed folder of this store, in place of an export."""
        for path in mixed.iterdir():
            shutil.copyfile(path, folder / path.name)
        return self._uncompressed_export[1]

    @functools.cached_property
    def unmerged(self) -> Path:
        """As `uncompressed`, but traced from PEFT's own layers, so that it owes nothing to our merge."""
        traced = self.runner.new_folder("unmerged")
        request = trace_request(self.plan, unmerged_folder(self.source), traced)
        request = replace(request, dtype=F32, adapter=adapter_folder(self.source))
        stage = "Exporting the source with its adapter unmerged"
        self.runner.run(trace, request, stage, with_peft(self.plan.toolchain))
        edited = {name for chosen in self.plan.passes if not chosen.definition.is_speedup for name in chosen.files}
        folders = {}
        for part in self.plan.submodels:
            folders[part.submodel] = traced
            if part.submodel.xml in edited:
                folders[part.submodel] = self.runner.new_folder(part.submodel.name)
                self._write(replace(part, compression=_STORED, onnx=None), traced, folders[part.submodel])
        return self.mixed(self.uncompressed, folders)

    def _write(self, part: SubmodelPlan, export: Path, folder: Path) -> None:
        """One submodel of an export, after its passes."""
        graphs = run_passes(self.plan.passes, [graph_of(part, export, self.runner)], self.runner)
        write(replace(self.plan, submodels=(part,)), graphs, folder, self.runner)

    def variant(self, part: SubmodelPlan, activations: tuple[Path, ...] = ()) -> Path:
        """A folder with this one submodel, plainly rounded or calibrated by NNCF."""
        key = part.submodel.name, part.compression.plain
        if key in self._variants:
            return self._variants[key]
        folder = self.runner.new_folder(part.submodel.name)
        if part.compression.is_calibrated:
            floats = self.variant(replace(part, compression=_STORED)) if part.onnx else self.uncompressed
            self.runner.run(calibrate, Calibrate(part, floats, folder, activations), part.stage)
        elif part.onnx or (self.uncompressed / part.submodel.xml).exists():
            self._write(part, self.uncompressed, folder)
        self._variants[key] = folder
        return folder

    def mixed(self, base: Path, others: Mapping[Submodel, Path]) -> Path:
        """Links to the files of `base`, with each of these submodels taken from another folder."""
        files = {path.name: path for path in base.iterdir() if path.is_file()}
        for submodel, other in others.items():
            files |= {file: other / file for file in (submodel.xml, submodel.bin) if (other / file).exists()}
        folder = self.runner.new_folder("mixed")
        for name, path in files.items():
            link(path, folder / name)
        return folder
