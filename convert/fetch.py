"""The first stage of a build: bring the source into one folder that the exporter can read."""

from pathlib import Path

from vlmconvert.core.toolchains import provide, with_openvino
from vlmconvert.kinds import Runtime
from vlmconvert.modeldir.files import TEMPLATE_JINJA
from vlmconvert.modeldir.target import release

from .jobs import JobRunner
from .plan.model import Plan
from .source.gathering import gather
from .trace.merge_job import merge, merge_request


def fetch(plan: Plan, runner: JobRunner) -> Path:
    """Download the source, merge its adapter, and return the folder."""
    folder = runner.folder / "source"
    for_tokenizer = with_openvino(plan.toolchain, release(plan.target.runtime_version or ""))
    for toolchain in filter(None, (plan.toolchain, for_tokenizer, plan.quality.dataset_toolchain)):
        provide(toolchain, runner.progress)  # before the download, since it may be refused
    gather(plan.source, folder, plan.toolchain, runner.progress, [part.submodel for part in plan.submodels])
    if plan.source.adapter:
        runner.run(merge, merge_request(plan, folder), "Merging the adapter")
    if plan.target.runtime == Runtime.OVMS and plan.source.template:  # it reads this file, and so misses GenAI's edits
        edited = plan.source.family.edited(plan.source.template)
        (folder / TEMPLATE_JINJA).write_bytes(edited.encode("utf-8", "replace"))
    return folder
