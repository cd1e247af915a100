"""The first stage of a build: bring the source into one folder that the exporter can read."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from vlmconvert.core.progress import Step
from vlmconvert.core.toolchains import provide, with_openvino
from vlmconvert.kinds import Checks, Runtime
from vlmconvert.modeldir.files import TEMPLATE_JINJA
from vlmconvert.modeldir.target import release

from .compress.packed_reader import PackedReader
from .downloading import ArrivingReader, downloading
from .engines.select import Pending
from .jobs import JobRunner
from .output.repairs import hide_template_from_processor
from .plan.model import Plan
from .plan.streaming import merges_while_streaming, streams_first, traced_with_values
from .source.gathering import gather, unmerged_folder
from .trace.merge_job import merge, merge_request
from .trace.merging_reader import merging_reader
from .trace.unpack_job import Unpack, unpack


@dataclass(frozen=True)
class Fetched:
    folder: Path
    runner: JobRunner
    """For the work that goes on while the weights arrive."""
    pending: Pending | None = None


def fetch(plan: Plan, runner: JobRunner) -> Path:
    """Download the source, merge its adapter or unpack it, and return the folder."""
    folder = _laid_out(plan, runner)
    if plan.source.adapter:
        _merge(plan, folder, runner)
    if plan.source.stored.packing:
        _unpack(plan, folder, runner)
    return folder


@contextlib.contextmanager
def fetching(plan: Plan, runner: JobRunner) -> Iterator[Fetched]:
    """As `fetch`, but the export starts as early as it can. A download has ended when the block does."""
    source = plan.source
    is_to_download = source.model.missing_bytes(source.stored.files) > 0
    if source.stored.packing:
        folder = _laid_out(plan, runner)
        if plan.checks == Checks.QUALITY:
            _unpack(plan, folder, runner)
        yield Fetched(folder, runner, Pending(_packed_reader(plan, folder), complete=None))
    elif merges_while_streaming(source, plan.submodels, plan.checks, plan.engine):
        folder = _laid_out(plan, runner)
        pending = Pending(merging_reader(merge_request(plan, folder)), lambda: _merge(plan, folder, runner))
        yield Fetched(folder, runner, pending)
    elif is_to_download and not source.adapter and streams_first(plan.submodels, plan.engine):
        with _while_downloading(plan, runner) as fetched:
            yield fetched
    else:
        yield Fetched(fetch(plan, runner), runner)


@contextlib.contextmanager
def _while_downloading(plan: Plan, runner: JobRunner) -> Iterator[Fetched]:
    source = plan.source
    folder = _laid_out(plan, runner, with_weights=False)
    reader = ArrivingReader(folder, {tensor.name: tensor for tensor in source.tensors})
    for_trace = {reader.tensors[name].file for name in traced_with_values(source.tensors, source.family)}
    files = sorted(source.stored.files, key=lambda file: file not in for_trace)

    with downloading(source.model, files, folder, runner.progress) as download:

        def report(step: Step) -> None:
            if download.done():  # until then, the download is what the user waits for
                runner.progress(step)

        for file in for_trace:
            reader.wait_for(file)
        yield Fetched(folder, replace(runner, progress=report), Pending(reader, download.result))
        download.result()


def _laid_out(plan: Plan, runner: JobRunner, *, with_weights: bool = True) -> Path:
    folder = runner.folder / "source"
    for_tokenizer = with_openvino(plan.toolchain, release(plan.target.runtime_version or ""))
    for toolchain in filter(None, (plan.toolchain, for_tokenizer, plan.quality.dataset_toolchain)):
        provide(toolchain, runner.progress)  # before the download, since it may be refused
    planned = [part.submodel for part in plan.submodels]
    gather(plan.source, folder, plan.toolchain, runner.progress, planned, with_weights=with_weights)
    if plan.target.runtime == Runtime.OVMS and plan.source.template:  # it reads this file, and so misses GenAI's edits
        edited = plan.source.family.edited(plan.source.template)
        (folder / TEMPLATE_JINJA).write_bytes(edited.encode("utf-8", "replace"))
    hide_template_from_processor(folder)
    return folder


def _merge(plan: Plan, folder: Path, runner: JobRunner) -> None:
    runner.run(merge, merge_request(plan, folder), "Merging the adapter")


def _packed_reader(plan: Plan, folder: Path) -> PackedReader:
    source = plan.source
    assert source.stored.packing
    return PackedReader(unmerged_folder(folder), {one.name: one for one in source.tensors}, source.stored.packing)


def _unpack(plan: Plan, folder: Path, runner: JobRunner) -> None:
    runner.run(unpack, Unpack(_packed_reader(plan, folder), folder), "Unpacking the weights")
