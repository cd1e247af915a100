"""Copy a model directory, make the safe repairs in the copy, and validate it."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from vlmconvert.convert import repairs
from vlmconvert.convert.finishing import checks_record, recipe_with_target, write_runtime_files
from vlmconvert.convert.jobs import WorkerLost, Workshop
from vlmconvert.convert.staging import STAMP, check_destination, staging
from vlmconvert.core.cache import new_log
from vlmconvert.core.errors import UsageError, VlmconvertError
from vlmconvert.core.manifest import MANIFEST, SUBMODEL_FILES, Manifest, record_files
from vlmconvert.core.paths import nearest_existing, user_path
from vlmconvert.core.progress import Progress, Step, silent
from vlmconvert.core.toolchains import Toolchain, installed_version
from vlmconvert.core.wording import byte_size
from vlmconvert.validators import directory as names
from vlmconvert.validators.directory import ModelDirectory, open_directory
from vlmconvert.validators.engine import chosen_codes, examine, subject_for
from vlmconvert.validators.page import PAGE
from vlmconvert.validators.report import Report
from vlmconvert.validators.subject import Options, Subject
from vlmconvert.validators.target import Target


@dataclass(frozen=True)
class FixResult:
    changes: tuple[str, ...]
    report: Report


def fix(
    directory: str | Path, output: Path, *, force: bool = False, progress: Progress = silent, **stated: Any
) -> FixResult:
    """`stated` are the target's settings, as `validate` takes them. The copy is kept even if errors remain."""
    original = open_directory(directory, with_weights=True, progress=progress)
    if not original.graph_files:
        raise UsageError(f"{directory} holds no OpenVINO model.", "Name the folder with the openvino_*.xml files.")
    target, destination = subject_for(original, Options(), **stated).target, user_path(output).resolve()
    if destination.is_relative_to(original.path.resolve()):
        raise UsageError(
            f"{output} is in the directory to repair, which is never changed.", "Name a new folder with -o."
        )
    check_destination(destination, [original.path], force=force)
    files = {
        file: size for file, size in original.sizes.items() if file not in (*original.remote, MANIFEST, PAGE, STAMP)
    }
    if (free := shutil.disk_usage(nearest_existing(destination)).free) < sum(files.values()):
        message = (
            f"The copy needs {byte_size(sum(files.values()))}, and the disk of {output} has {byte_size(free)} free."
        )
        raise VlmconvertError(message, "Free some space, or choose another disk with -o.")

    with staging(destination) as stage:
        done = 0
        for file, size in files.items():
            progress(Step("Copying the directory", done, sum(files.values())))
            (stage.model / file).parent.mkdir(exist_ok=True)
            shutil.copyfile(original.path / file, stage.model / file)
            done += size
        changes = _repair(stage.model, target, Workshop(stage.work, new_log("fix"), progress))
        manifest = _manifest(original, stage.model, target)
        manifest.write(stage.model)
        repaired = open_directory(stage.model)
        repaired.name = str(output)
        report = examine(Subject(repaired, target, Options(progress=progress)), chosen_codes())
        replace(manifest, checks=checks_record(report, "static", stage.model)).write(stage.model)
        stage.swap()
    return FixResult(tuple(changes), report)


def _repair(folder: Path, target: Target, workshop: Workshop) -> list[str]:
    had_template = (folder / names.TEMPLATE_JINJA).exists()
    changes = [
        *repairs.save_as_utf8(folder),
        *repairs.flatten_preprocessor(folder, target),
        *repairs.align_templates(folder),
    ]
    if not had_template and (folder / names.TEMPLATE_JINJA).exists():
        changes.append(f"Wrote {names.TEMPLATE_JINJA} from another copy of the template.")
    if cause := _reason_to_convert(folder, target):
        try:
            toolchain = Toolchain(installed_version("transformers") or "", ())
            repairs.convert_tokenizer(folder, folder, target, toolchain, workshop, trusted=False)
            changes.append(f"Converted the tokenizer and the detokenizer again, for {cause}.")
        except WorkerLost:
            raise
        except VlmconvertError as error:
            changes.append(f"Could not convert the tokenizer. {error.message}")
    changes += repairs.fit_prompts(folder, target, is_building=False)
    if target.runtime == "ovms" and not (folder / names.OVMS_GRAPH).exists():
        changes.append(f"Wrote {names.OVMS_GRAPH}.")
    write_runtime_files(folder, target)
    return changes


def _reason_to_convert(folder: Path, target: Target) -> str | None:
    directory = open_directory(folder)
    report = examine(Subject(directory, target), chosen_codes(["FILE00", "PARAM001", "RT002", "TOK"]))
    for finding in report.findings:
        if finding.file in names.TOKENIZER_FILES:
            return f"{finding.rule} {finding.name}"
    template = repairs.editable_template(folder)
    if template and not directory.is_condemned(names.TOKENIZER) and names.TOKENIZER in directory.sizes:
        in_ir = directory.graph(names.TOKENIZER).info.get("chat_template")
        return f"the template in {template[0]}" if in_ir not in (None, template[1]) else None
    return None


def _manifest(original: ModelDirectory, folder: Path, target: Target) -> Manifest:
    """Earlier checks no longer hold, and the hashes of the weights stay those of the build: a repair mends none."""
    before = original.manifest if isinstance(original.manifest, Manifest) else Manifest({}, {}, {}, {})
    files = record_files(folder)
    if before.is_binding:
        files |= {file: record for file, record in before.files.items() if file.endswith(SUBMODEL_FILES)}
    return Manifest(recipe_with_target(before.recipe, target), before.source, before.versions, files)
