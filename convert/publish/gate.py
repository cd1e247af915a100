"""Lay out exactly what is to be published, and let it pass only if it is whole, sound and has run."""

import contextlib
from dataclasses import dataclass, replace
from pathlib import Path

from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.progress import Step
from vlmconvert.kinds import Checks, Runtime
from vlmconvert.modeldir.directory import Blocked, ModelDirectory, Unreadable, open_directory
from vlmconvert.modeldir.files import MANIFEST, OVMS_GRAPH, PROPERTIES
from vlmconvert.modeldir.licences import is_licence_file
from vlmconvert.modeldir.manifest import Manifest, record_files
from vlmconvert.modeldir.model import Model, model_for
from vlmconvert.modeldir.properties import runtime_device_name
from vlmconvert.modeldir.target import Target
from vlmconvert.validators.engine import chosen_codes, examine
from vlmconvert.validators.options import Generating, Options
from vlmconvert.validators.report.model import Report

from ..output.check_failed import CheckFailed
from ..output.provenance import checks_record, has_own_server_graph, revised
from ..output.small_files import write_runtime_files
from .contents import copy_clean, last_parts, own_files

_REFUSED = "The model failed its checks. Nothing was published."


@dataclass(frozen=True)
class Verified:
    model: Model
    """Of the folder to upload."""
    report: Report
    manifest: Manifest


def _passed(report: Report) -> Report:
    if not report.ok:
        raise CheckFailed(report, heading=_REFUSED)
    return report


def _is_set_up_for(directory: ModelDirectory, target: Target) -> bool:
    """The manifest alone does not tell, since its target may have been edited."""
    with contextlib.suppress(Blocked):
        written = directory.values(PROPERTIES)
        if (written.get("runtime"), written.get("device")) != (target.runtime, runtime_device_name(target)):
            return False
    return target == model_for(directory).target


def verify(original: Model, folder: Path, options: Options) -> Verified:
    """A build's own run counts while its bytes and its target are the same. Anything else runs now."""
    directory = original.directory
    built = original.directory.manifest
    if isinstance(built, Unreadable):
        message = f"{MANIFEST} {built.problem}, so the files cannot be checked. Nothing was published."
        fix = "Build again. Or remove that file, to publish the directory as another tool's export."
        raise VlmconvertError(message, fix)
    built = built if built and built.is_binding else None
    if built:
        options.progress(Step("Hashing the files"))
        _passed(examine(original, chosen_codes(["FILE"]), options))
    records = built.files if built else {}
    copy_clean(directory, own_files(directory, records), records, folder)
    same_target = _is_set_up_for(directory, original.target)
    if not same_target:
        is_served = original.target.runtime == Runtime.OVMS
        if is_served and built and has_own_server_graph(built, directory, records.get(OVMS_GRAPH)):
            (folder / OVMS_GRAPH).unlink()
        write_runtime_files(folder, original.target)
    files = record_files(folder, {name: record for name, record in records.items() if name.endswith(".bin")})

    changed = [name for name in {*files, *records} if files.get(name) != records.get(name)]
    was_compared = bool(built and built.checks.get("runs") and "paths" in built.checks)
    has_run = bool(was_compared and same_target and all(map(is_licence_file, changed)))
    model = Model(open_directory(folder, name=directory.name), original.target)
    options = replace(options, generating=Generating.NOT if has_run else Generating.FULLY)
    report = _passed(examine(model, chosen_codes(), options))
    earlier = built or Manifest({}, {"model_type": report.model_type}, {}, {})
    manifest = replace(revised(earlier, directory, files, model.target), adopted={})
    if has_run:
        return Verified(model, report, manifest)
    if not report.runs:
        reason = next((entry.reason for entry in report.skipped if entry.rule.startswith("RUN")), "it gave no answer")
        message = f"The model could not be run, because {reason}. Nothing was published."
        raise VlmconvertError(message, "Only a model that has run is published. Remove that cause, and publish again.")

    checks = checks_record(report, Checks.RUN, folder)
    if built and same_target and not any(name.startswith("openvino_") for name in changed):
        checks |= {key: built.checks.get(key) for key in ("quality", "proof")}
    return Verified(model, report, replace(manifest, recipe=last_parts(manifest.recipe), checks=checks))
