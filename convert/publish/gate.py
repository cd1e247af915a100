"""Lay out exactly what is to be published, and let it pass only if it is whole, sound and has run."""

from dataclasses import dataclass, replace
from pathlib import Path

from vlmconvert.convert.check_failed import CheckFailed
from vlmconvert.convert.finishing import checks_record, recipe_with_target, write_runtime_files
from vlmconvert.convert.publish.contents import copy_clean, last_parts, own_files
from vlmconvert.convert.source.licences import is_licence_file
from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.manifest import MANIFEST, Manifest, record_files
from vlmconvert.core.progress import Step
from vlmconvert.validators.directory import Unreadable, open_directory
from vlmconvert.validators.engine import chosen_codes, examine
from vlmconvert.validators.report import Report
from vlmconvert.validators.subject import Subject

_REFUSED = "The model failed its checks. Nothing was published."


@dataclass(frozen=True)
class Verified:
    subject: Subject
    """Of the folder to upload."""
    report: Report
    manifest: Manifest


def _passed(report: Report) -> Report:
    if not report.ok:
        raise CheckFailed(report, heading=_REFUSED)
    return report


def verify(original: Subject, folder: Path, *, same_target: bool) -> Verified:
    """A build's own run counts while its bytes and its target are the same. Anything else runs now."""
    directory, built = original.directory, original.directory.manifest
    if isinstance(built, Unreadable):
        message = f"{MANIFEST} {built.problem}, so the files cannot be checked. Nothing was published."
        raise VlmconvertError(message, "Build again, or remove it to publish the directory as another tool's.")
    built = built if built and built.is_binding else None
    if built:
        original.options.progress(Step("Hashing the files"))
        _passed(examine(original, chosen_codes(["FILE"])))
    records = built.files if built else {}
    copy_clean(directory, own_files(directory, records), records, folder)
    if not same_target:
        write_runtime_files(folder, original.target)
    files = record_files(folder, {name: record for name, record in records.items() if name.endswith(".bin")})

    changed = [name for name in {*files, *records} if files.get(name) != records.get(name)]
    has_run = bool(built and built.checks.get("runs") and same_target and all(map(is_licence_file, changed)))
    subject = Subject(
        open_directory(folder), original.target, replace(original.options, run="no" if has_run else "full")
    )
    subject.directory.name = directory.name
    report = _passed(examine(subject, chosen_codes()))
    if built and has_run:
        return Verified(subject, report, replace(built, files=files))
    if not report.runs:
        reason = next((entry.reason for entry in report.skipped if entry.rule.startswith("RUN")), "it gave no answer")
        raise VlmconvertError(
            "Only a model that has run is published, and this one did not.", f"It was because {reason}."
        )

    checks = checks_record(report, "run", folder)
    if built is None:
        built = Manifest({}, {"model_type": report.model_type}, {}, {})
    elif same_target and not any(name.startswith("openvino_") for name in changed):
        checks["quality"] = built.checks.get("quality")
    recipe = last_parts(recipe_with_target(built.recipe, subject.target))
    return Verified(subject, report, replace(built, recipe=recipe, files=files, checks=checks))
