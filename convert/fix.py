"""Copy a model directory, make the safe repairs in the copy, and validate it."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from vlmconvert.core.cache import new_log
from vlmconvert.core.errors import UsageError, VlmconvertError
from vlmconvert.core.hashes import FileRecord, sha256_of
from vlmconvert.core.paths import exists, nearest_existing, real_path, stamp_of, user_path
from vlmconvert.core.progress import Progress, Step, silent
from vlmconvert.core.toolchains import OLDEST_OPENVINO, installed_toolchain
from vlmconvert.core.wording import byte_size, listed
from vlmconvert.kinds import Checks, Repair, Runtime
from vlmconvert.modeldir.directory import Blocked, ModelDirectory, open_directory
from vlmconvert.modeldir.files import (
    MANIFEST,
    OVMS_GRAPH,
    PAGE,
    PREPROCESSOR,
    TEMPLATE_JINJA,
    TOKENIZER,
    is_submodel_file,
)
from vlmconvert.modeldir.licences import is_licence_file
from vlmconvert.modeldir.manifest import Manifest, record_files
from vlmconvert.modeldir.model import Model, family_if_any, model_for
from vlmconvert.modeldir.model_files import model_files
from vlmconvert.modeldir.target import Target
from vlmconvert.validators.engine import chosen_codes, examine
from vlmconvert.validators.options import Options
from vlmconvert.validators.report.model import Report

from .jobs import JobRunner, WorkerLost
from .output import repairs
from .output.permissions import keep_as_private
from .output.provenance import checks_record, has_own_server_graph, revised
from .output.small_files import write_runtime_files
from .output.staging import check_destination, leftover_bytes, staging
from .output.tokenizer import convert_tokenizer
from .output.users_files import STAMP, adopted_files, is_disposable
from .passes.model import Pass
from .passes.repairing import add_speedups, repair_graphs, undo_unsuited_speedups, wanted_passes


@dataclass(frozen=True)
class FixResult:
    changes: tuple[str, ...]
    report: Report
    notes: tuple[str, ...] = ()
    """What the original has and the copy lacks."""


def fix_directory(
    directory: str | Path,
    output: Path,
    *,
    speed: bool = False,
    force: bool = False,
    progress: Progress = silent,
    **stated: Any,
) -> FixResult:
    """`stated` are the target's settings, as `validate` takes them. The copy is kept even if errors remain."""
    original = open_directory(directory, with_weights=True, progress=progress)
    if not original.graph_files:
        raise UsageError(f"{directory} holds no OpenVINO model.", "Name the folder with the openvino_*.xml files.")
    before = _earlier_manifest(original)
    target = model_for(original, **stated).target
    destination = real_path(user_path(output))
    if destination.is_relative_to(original.path.resolve()):
        raise UsageError(f"{output} is in the directory to fix, which is never changed.", "Name a new folder with -o.")
    check_destination(destination, [original.path], force=force, original=original.path)
    files = {
        file: size for file, size in original.sizes.items() if file not in (*original.remote, MANIFEST, PAGE, STAMP)
    }
    free = shutil.disk_usage(nearest_existing(destination)).free + leftover_bytes(destination)
    if free < sum(files.values()):
        message = (
            f"The copy needs {byte_size(sum(files.values()))}, and the disk of {output} has {byte_size(free)} free."
        )
        raise VlmconvertError(message, "Free some space, or choose another disk with -o.")

    with staging(destination) as staged:
        _copy(original, files, staged.model, progress)
        copied = record_files(staged.model)
        stamps = {file: stamp_of(staged.model / file) for file in copied if is_submodel_file(file)}
        is_for_another_server = target.runtime == Runtime.OVMS and target != model_for(original).target
        if is_for_another_server and has_own_server_graph(before, original, copied.get(OVMS_GRAPH)):
            (staged.model / OVMS_GRAPH).unlink()
        runner = JobRunner(staged.work, new_log("fix"), progress)
        changes = _repair(staged.model, target, runner)
        undone = list(undo_unsuited_speedups(Model(open_directory(staged.model), target)))
        changes += [f"Undid {listed(names)} in {file}, for the {target.device.plugin}." for names, file in undone]
        edits = _run_passes(staged.model, target, runner)
        changes += repairs.fit_prompts(staged.model, target, caps_images=True)
        if speed:
            edits += add_speedups(Model(open_directory(staged.model), target), runner)
        changes += _write_runtime_files(staged.model, target)
        changes += [f"Edited {file}, so that {applied.purpose}." for applied, file in edits]
        untouched = {file: copied[file] for file, stamp in stamps.items() if stamp_of(staged.model / file) == stamp}
        manifest = _manifest(before, original, copied, untouched, staged.model, target)
        kept = (name for name in before.passes if not any(name in names for names, _ in undone))
        manifest = replace(manifest, passes=tuple(dict.fromkeys([*kept, *(each.name for each, _ in edits)])))
        manifest.write(staged.model)
        repaired = Model(open_directory(staged.model, name=str(output)), target)
        report = examine(repaired, chosen_codes(), Options(progress=progress, repairs_made=frozenset(Repair)))
        replace(manifest, checks=checks_record(report, Checks.STATIC, staged.model)).write(staged.model)
        for path in (staged.model, *staged.model.rglob("*")):
            keep_as_private(original.path / path.relative_to(staged.model), path)
        # Files may have been put there meanwhile.
        check_destination(destination, [original.path], force=force, original=original.path)
        staged.swap()
    return FixResult(tuple(changes), report, tuple(_left_behind(original, before, destination)))


def _earlier_manifest(original: ModelDirectory) -> Manifest:
    """An empty one for another tool's directory."""
    if isinstance(original.manifest, Manifest):
        return original.manifest
    if original.manifest is None and not os.path.lexists(original.path / MANIFEST):
        return Manifest({}, {}, {}, {})
    problem = original.manifest.problem if original.manifest else "cannot be opened"
    raise VlmconvertError(
        f"{MANIFEST} {problem}. A copy would lose its recipe, its publish settings and its hashes, so none was made.",
        "Correct or restore the file. Or move it away, and the directory is treated as another tool's.",
    )


def _copy(original: ModelDirectory, files: dict[str, int], folder: Path, progress: Progress) -> None:
    done = 0
    for file, size in files.items():
        progress(Step("Copying the directory", done, sum(files.values())))
        (folder / file).parent.mkdir(exist_ok=True)
        shutil.copyfile(original.path / file, folder / file)
        done += size


def _left_behind(original: ModelDirectory, before: Manifest, copy: Path) -> Iterator[str]:
    if before.checks.get("runs") or before.checks.get("quality"):
        yield f"The copy's {MANIFEST} has new checks, without the original's runs and quality figures."
    absent = [path for path in sorted(original.path.iterdir()) if not exists(copy / path.name)]
    if lacking := [path.name for path in absent if not is_disposable(path)]:
        yield f"The copy lacks {listed(lacking)}. Keep the original, or copy what you need."


def _repair(folder: Path, target: Target, runner: JobRunner) -> list[str]:
    had_template = (folder / TEMPLATE_JINJA).exists()
    changes = [
        *repairs.save_as_utf8(folder),
        *repairs.flatten_preprocessor(folder, target),
        *repairs.align_templates(folder),
    ]
    if not had_template and (folder / TEMPLATE_JINJA).exists():
        changes.append(f"Wrote {TEMPLATE_JINJA} from another copy of the template.")
    if cause := _reason_to_convert(folder, target):
        try:
            family = family_if_any(open_directory(folder))
            passes = [chosen.name for chosen in wanted_passes(Model(open_directory(folder), target))]
            toolchain = installed_toolchain()
            convert_tokenizer(folder, folder, family, target, toolchain, runner, trusted=False, passes=passes)
            changes.append(f"Converted the tokenizer and the detokenizer again, for {cause}.")
        except WorkerLost:
            raise
        except VlmconvertError as error:
            changes.append(f"Could not convert the tokenizer. {error.message}")
    return [*changes, *repairs.remove_refused_generation_settings(folder, target)]


def _run_passes(folder: Path, target: Target, runner: JobRunner) -> list[tuple[Pass, str]]:
    """Each pass with each file that it changed."""
    model = Model(open_directory(folder), target)
    edits = list(repair_graphs(model, runner))
    # A pass's settings hold only together with its edit of the graph.
    edited = {each.name for each, _ in edits}
    passes = [chosen.definition for chosen in wanted_passes(model) if not chosen.files or chosen.name in edited]
    return edits + [(each, PREPROCESSOR) for each in repairs.apply_image_settings(folder, target, passes)]


def _write_runtime_files(folder: Path, target: Target) -> list[str]:
    is_new = target.runtime == Runtime.OVMS and not (folder / OVMS_GRAPH).exists()
    return [*[f"Wrote {OVMS_GRAPH}."] * is_new, *write_runtime_files(folder, target)]


def _reason_to_convert(folder: Path, target: Target) -> str | None:
    directory = open_directory(folder)
    codes = chosen_codes(["FILE", "PARAM001", "RT002", "TOK", "PATH002"], ignore=["FILE012"])
    for finding in examine(Model(directory, target), codes, Options()).findings:
        if finding.repair == Repair.CONVERT_TOKENIZER:
            return f"{finding.rule} {finding.name}"
    file, template = repairs.editable_template(folder) or (None, None)
    if template and not target.is_before(OLDEST_OPENVINO):
        with contextlib.suppress(Blocked):
            if directory.graph(TOKENIZER).info.get("chat_template") not in (None, template):
                return f"the template in {file}"
    return None


def _manifest(
    before: Manifest,
    original: ModelDirectory,
    copied: dict[str, FileRecord],
    untouched: dict[str, FileRecord],
    folder: Path,
    target: Target,
) -> Manifest:
    """It lists the model's files, and marks the user's work as such.

    `copied` are the files before the repairs, and `untouched` the submodels' files that no repair has changed.
    """
    adopted_before = adopted_files(before, original.path)
    users = adopted_before | {file for file, record in copied.items() if record != before.files.get(file)}
    wanted = {*model_files(open_directory(folder)), *(before.files.keys() - adopted_before)}
    files = {
        file: record
        for file, record in record_files(folder, untouched).items()
        if file in wanted or is_licence_file(file)
    }
    adopted = {file: copied[file].sha256 for file in files if file in users and file in copied}
    if before.is_edited or MANIFEST in users:
        adopted[MANIFEST] = sha256_of(original.path / MANIFEST)
    manifest = revised(before, original, files, target)
    if before.is_binding:  # a repair changes no weights, so damaged ones must stay an error
        damaged = [file for file, record in before.files.items() if copied.get(file) != record]
        files = files | {file: before.files[file] for file in damaged if is_submodel_file(file)}
    return replace(manifest, files=files, adopted=adopted, checks={})
