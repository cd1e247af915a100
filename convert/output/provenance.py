"""Record in the manifest what a directory was built from, and which checks it passed."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from vlmconvert.core.hashes import FileRecord, record_file, sha256_of
from vlmconvert.core.toolchains import library_versions
from vlmconvert.evaluation.agreement import HeldOut
from vlmconvert.kinds import Checks
from vlmconvert.modeldir.manifest import Manifest, record_files
from vlmconvert.modeldir.target import Target
from vlmconvert.validators.report.model import Report

from ..plan.model import Plan
from ..source.adapter.inspecting import Adapter


def checks_record(report: Report, level: Checks, folder: Path) -> dict[str, Any]:
    record = {
        "level": level,
        "passed": list(report.passed),
        "findings": [asdict(finding) for finding in report.findings],
        "skipped": [asdict(skipped) for skipped in report.skipped],
        "runs": [asdict(run) for run in report.runs],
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
            **source.local_licence,
        },
        versions=library_versions(plan.toolchain.pins),
        files=record_files(folder, hashed),
        passes=report.passes,
        checks=checks_record(report, plan.checks, folder) | ({"held_out": asdict(held_out)} if held_out else {}),
    ).write(folder)
