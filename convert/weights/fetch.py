"""The first stage of a build: bring the source into one folder that the exporter can read."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from vlmconvert.core.toolchains import provide, with_openvino
from vlmconvert.kinds import Runtime
from vlmconvert.modeldir.files import TEMPLATE_JINJA
from vlmconvert.modeldir.target import release

from ..jobs import JobRunner
from ..output.repairs import hide_template_from_processor
from ..plan.model import Plan
from ..plan.streaming import merges_while_streaming, needs_checkpoint
from ..source.adapter.changes import Change
from ..source.gathering import adapter_folder, gather, unmerged_folder
from .merge_job import Merge, merge
from .merging_reader import merging_reader
from .model import Weights
from .packed_reader import PackedReader
from .shards import changed_type


def fetch(plan: Plan, runner: JobRunner) -> Weights:
    """Download the source. An adapter is merged, and packed layers are unpacked, only if the build needs a folder."""
    source = plan.source
    folder = _laid_out(plan, runner)
    if source.stored.packing:
        reader = PackedReader(unmerged_folder(folder), {one.name: one for one in source.tensors}, source.stored.packing)
        if needs_checkpoint(source, plan.checks):
            runner.run(merge, replace(merge_request(plan, folder), packed=reader), "Unpacking the weights")
        return Weights(folder, reader, write_out=None)
    if merges_while_streaming(source, plan.submodels, plan.checks, plan.engine):
        return Weights(folder, merging_reader(merge_request(plan, folder)), partial(_merge, plan, folder))
    if source.adapter:
        _merge(plan, folder, runner)
    return Weights(folder)


def _laid_out(plan: Plan, runner: JobRunner) -> Path:
    folder = runner.folder / "source"
    for_tokenizer = with_openvino(plan.toolchain, release(plan.target.runtime_version or ""))
    for toolchain in (plan.toolchain, for_tokenizer):
        provide(toolchain, runner.progress)  # before the download, since it may be refused
    planned = [part.submodel for part in plan.submodels]
    gather(plan.source, folder, plan.toolchain, runner.progress, planned)
    if plan.target.runtime == Runtime.OVMS and plan.source.template:  # it reads this file, and so misses GenAI's edits
        edited = plan.source.family.edited(plan.source.template)
        (folder / TEMPLATE_JINJA).write_bytes(edited.encode("utf-8", "replace"))
    hide_template_from_processor(folder)
    return folder


def merge_request(plan: Plan, folder: Path) -> Merge:
    source = plan.source
    formats = {part.submodel.name: part.compression.weights for part in plan.submodels}
    changes = {tensor.name: Change(tensor, tensor) for tensor in source.tensors}
    for change in source.adapter.changes if source.adapter else ():
        dtype = changed_type(change.result, formats.get(source.owner_of(change.result).name))
        changes[change.result.name] = replace(change, result=replace(change.result, dtype=dtype))
    return Merge(tuple(changes.values()), unmerged_folder(folder), adapter_folder(folder), folder)


def _merge(plan: Plan, folder: Path, runner: JobRunner) -> None:
    runner.run(merge, merge_request(plan, folder), "Merging the adapter")
