"""Record in the manifest what a directory was built from, which checks it passed, and how a copy of it differs."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from vlmconvert.core.hashes import FileRecord, record_file, sha256_of
from vlmconvert.core.toolchains import library_versions
from vlmconvert.evaluation.agreement import HeldOut
from vlmconvert.kinds import Checks
from vlmconvert.modeldir.directory import ModelDirectory
from vlmconvert.modeldir.files import MANIFEST, OVMS_GRAPH, is_model_file
from vlmconvert.modeldir.licences import is_licence_file
from vlmconvert.modeldir.manifest import Manifest, record_files
from vlmconvert.modeldir.model import model_for
from vlmconvert.modeldir.target import Target
from vlmconvert.validators.report.model import Report

from ..plan.model import Plan
from ..source.adapter.inspecting import Adapter
from .users_files import adopted_files, may_be_fixed


def checks_record(report: Report, level: Checks, folder: Path) -> dict[str, Any]:
    record = {
        "level": level,
        "passed": list(report.passed),
        "findings": [asdict(finding) for finding in report.findings],
        "skipped": [asdict(skipped) for skipped in report.skipped],
        "runs": [asdict(run) for run in report.runs],
        "paths": [asdict(path) for path in report.paths],
        "proof": asdict(report.proof) if report.proof else None,
        "compiles": [asdict(entry) for entry in report.compiles],
        "budget": asdict(report.budget) if report.budget else None,
        "quality": report.quality.figures() if report.quality else None,
    }
    # A runtime's message may quote the folder that it read.
    clean: dict[str, Any] = json.loads(json.dumps(record).replace(json.dumps(str(folder))[1:-1], "."))
    return clean


def recipe_with_target(recipe: dict[str, Any], target: Target) -> dict[str, Any]:
    """For a directory that was checked anew, so that later checks take the same target."""
    recipe = dict(recipe)
    stated: dict[str, dict[str, Any]] = {
        "target": {
            "device": target.device_word,
            "runtime": target.runtime.value,
            "runtime_version": target.runtime_version,
            "npu": [npu.value for npu in target.npus],
        },
        "prompt": {
            "image_size": target.image_size and str(target.image_size),
            "images": target.images,
            "max_prompt_len": target.max_prompt_len,
            "min_response_len": target.min_response_len,
        },
    }
    for section, values in stated.items():
        earlier = recipe.get(section)
        recipe[section] = (earlier if isinstance(earlier, dict) else {}) | {
            key: value for key, value in values.items() if value
        }
    if not target.npus:
        recipe["target"].pop("npu", None)
    return recipe


def _adapter_record(adapter: Adapter | None) -> dict[str, Any]:
    """A local adapter is known by its hash, since a manifest holds no path."""
    if adapter is None:
        return {}
    repository = adapter.repository
    weights = repository.fetch(adapter.weights[:1]) / adapter.weights[0]
    name = repository.name if repository.commit else None
    return {"adapter": {"model": name, "commit": repository.commit, "sha256": sha256_of(weights)}}


def record_weights(plan: Plan, folder: Path, hashed: dict[str, FileRecord]) -> dict[str, FileRecord]:
    """Return the records of the submodels' .bin files. `hashed` are those that the writer made."""
    paths = (folder / part.submodel.bin for part in plan.submodels)
    return {path.name: hashed.get(path.name) or record_file(path) for path in paths if path.exists()}


def write_manifest(
    plan: Plan, report: Report, folder: Path, hashed: dict[str, FileRecord], held_out: HeldOut | None
) -> None:
    source = plan.source
    Manifest(
        recipe=plan.resolved_recipe,
        source={
            "model": source.model.name if source.model.commit else None,
            "commit": source.model.commit,
            "model_type": source.model_type,
            "engine": plan.engine,
            "local": list(plan.local_keys),
            **_adapter_record(source.adapter),
            **source.licence,
        },
        versions=library_versions(plan.toolchain.pins),
        files=record_files(folder, hashed),
        passes=report.passes,
        checks=checks_record(report, plan.checks, folder) | ({"held_out": asdict(held_out)} if held_out else {}),
    ).write(folder)


def revised(before: Manifest, original: ModelDirectory, files: dict[str, FileRecord], target: Target) -> Manifest:
    """`before` is the manifest of `original`. `files` and `target` are the copy's."""
    manifest = replace(before, files=files)
    earlier = model_for(original).target
    if target != earlier or not before.recipe.get("version"):
        manifest = replace(manifest, recipe=recipe_with_target(before.recipe, target))
    if not before.recipe.get("version"):
        return manifest
    # A licence may come or go, and a file that the model does not need may go, without changing the model.
    names = [name for name in (*files, *filter(is_model_file, before.files)) if not is_licence_file(name)]
    changed = {name for name in names if files.get(name) != before.files.get(name)}
    if before.is_edited or target != earlier or may_be_fixed(before, original.path):
        changed.add(MANIFEST)
    built_for = before.built_for
    if not built_for and (earlier.device, earlier.runtime) != (target.device, target.runtime):
        built_for = {"device": earlier.device.value, "runtime": earlier.runtime.value}
    return replace(manifest, changed=tuple(sorted({*before.changed, *changed})), built_for=built_for)


def has_own_server_graph(before: Manifest, original: ModelDirectory, record: FileRecord | None) -> bool:
    """Whether graph.pbtxt, whose record this is, is as we wrote it. It may then be written anew for another target."""
    is_intact = record is not None and record == before.files.get(OVMS_GRAPH)
    return is_intact and OVMS_GRAPH not in adopted_files(before, original.path)
