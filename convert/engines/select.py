"""Write a plan's submodels and its tokenizer, with whichever engine can."""

import shutil
from dataclasses import replace
from pathlib import Path

from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.hashes import FileRecord
from vlmconvert.core.progress import Step
from vlmconvert.core.toolchains import provide, with_openvino
from vlmconvert.kinds import Engine, Runtime
from vlmconvert.modeldir.files import TEMPLATE_JINJA
from vlmconvert.modeldir.target import release

from ..compress.skeleton import Unstreamable
from ..jobs import JobRunner, in_background
from ..output import repairs
from ..plan.model import Plan
from ..plan.needs import estimate_needs, refuse_without_disk, refuse_without_memory
from ..source.gathering import gather
from ..trace.merge_job import merge, merge_request
from . import optimum, stream


def export(
    plan: Plan, source: Path, model: Path, runner: JobRunner, notes: list[str]
) -> tuple[Plan, dict[str, FileRecord]]:
    """Returns the plan with the engine that did the work, and the hashes at hand. Changes are added to `notes`."""
    tokenizer = runner.folder / "tokenizer"
    tokenizer.mkdir()
    trusted = plan.trust_remote_code and plan.source.family.remote_code

    def convert_tokenizer(quiet: JobRunner) -> None:
        repairs.convert_tokenizer(source, tokenizer, plan.target, plan.toolchain, quiet, trusted=trusted)

    with in_background(runner, convert_tokenizer) as conversion:

        def finish_text() -> None:
            """Once the exporter's small files are in `model`."""
            conversion.result()
            for file in tokenizer.iterdir():
                shutil.copyfile(file, model / file.name)
            notes.extend([*repairs.flatten_preprocessor(model, plan.target), *repairs.align_templates(model)])
            notes.extend(repairs.fit_prompts(model, plan.target, is_building=True))

        if plan.engine == Engine.STREAM:
            try:
                return plan, stream.export(plan, source, model, runner, finish_text)
            except Unstreamable as reason:
                plan = _fall_back(plan, reason, model, runner, notes)
        optimum.export(plan, source, model, runner)
        finish_text()
        return plan, {}


def prepare_source(plan: Plan, runner: JobRunner) -> Path:
    source = runner.folder / "source"
    for toolchain in (plan.toolchain, with_openvino(plan.toolchain, release(plan.target.runtime_version or ""))):
        provide(toolchain, runner.progress)  # before the download, since it may be refused
    gather(plan.source, source, plan.toolchain, runner.progress)
    if plan.source.adapter:
        runner.run(merge, merge_request(plan, source), "Merging the adapter")
    if plan.target.runtime == Runtime.OVMS and plan.source.template:  # it reads this file, and so misses GenAI's edits
        (source / TEMPLATE_JINJA).write_bytes(
            plan.source.family.edited(plan.source.template).encode("utf-8", "replace")
        )
    return source


def _fall_back(plan: Plan, reason: Unstreamable, model: Path, runner: JobRunner, notes: list[str]) -> Plan:
    if not plan.may_fall_back:
        raise VlmconvertError(f"The weights cannot be streamed, because {reason}.", "Leave --engine out.") from reason
    notes[:] = [f"The optimum engine was used, because {reason}."]
    runner.progress(Step(notes[0]))
    shutil.rmtree(model)
    model.mkdir()
    plan = replace(
        plan, engine=Engine.OPTIMUM, needs=estimate_needs(plan.source, plan.submodels, plan.checks, Engine.OPTIMUM)
    )
    refuse_without_memory(plan.needs, str(reason))
    refuse_without_disk(plan, model)
    return plan
