"""Finish a directory: its small files, free of local paths, and its manifest."""

import json
import shutil
from collections.abc import Collection
from dataclasses import asdict
from pathlib import Path
from typing import Any

from vlmconvert.core import textfiles
from vlmconvert.core.toolchains import installed_version
from vlmconvert.modeldir.directory import OVMS_GRAPH, PROPERTIES, SETTINGS_FILES, open_directory
from vlmconvert.modeldir.manifest import FileRecord, Manifest, record_files, sha256_of
from vlmconvert.modeldir.ovms import graph_text
from vlmconvert.modeldir.properties import recommended_properties, runtime_device
from vlmconvert.modeldir.target import Target
from vlmconvert.validators.report.model import Report
from vlmconvert.validators.subject import family_if_any

from ..plan.model import Plan
from ..source.adapter.inspecting import Adapter

_LIBRARIES = (
    *("vlmconvert", "openvino", "openvino-tokenizers", "openvino-genai", "nncf"),
    *("optimum-intel", "torch", "transformers", "tokenizers"),
)
_PATH_KEYS = ("_name_or_path", "name_or_path", "tokenizer_file", "special_tokens_map_file", "vocab_file", "merges_file")


def _is_weights(name: str) -> bool:
    return name.startswith("openvino_") or name.endswith((".safetensors", ".bin", ".index.json"))


def collect_small_files(source: Path, traced: Path, model: Path, leave_out: Collection[str] = ()) -> None:
    """The exporter's files win: its config.json holds learned values. It skips others without a word, though."""
    has_template = any(traced.glob("chat_template.*"))
    for folder in dict.fromkeys((source, traced)):
        for path in folder.iterdir():
            outdated = (
                path.name in leave_out if folder == traced else has_template and path.name.startswith("chat_template.")
            )
            if not _is_weights(path.name) and not outdated and path.is_file():
                shutil.copyfile(path, model / path.name)
    for file in SETTINGS_FILES:
        if (model / file).exists():
            settings = textfiles.read_json_object(model / file)
            if (clean := without_paths(settings)) != settings:
                textfiles.write_json(model / file, clean)


def without_paths(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {key: without_paths(inner) for key, inner in value.items() if key not in _PATH_KEYS}


def write_runtime_files(model: Path, target: Target) -> None:
    settings = {
        "runtime": target.runtime,
        "device": runtime_device(target),
        "properties": recommended_properties(target),
    }
    textfiles.write_json(model / PROPERTIES, settings)
    if target.runtime == "ovms" and not (model / OVMS_GRAPH).exists():
        (model / OVMS_GRAPH).write_bytes(graph_text(target, family_if_any(open_directory(model))).encode())


def library_versions(pins: tuple[str, ...] = ()) -> dict[str, str]:
    installed = {name: version for name in _LIBRARIES if (version := installed_version(name))}
    return installed | dict(pin.split("==") for pin in pins)


def checks_record(report: Report, level: str, folder: Path) -> dict[str, Any]:
    record = {
        "level": level,
        "passed": list(report.passed),
        "findings": [asdict(finding) for finding in report.findings],
        "skipped": [asdict(skipped) for skipped in report.skipped],
        "runs": [asdict(run) for run in report.runs],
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
        "target": {"device": target.device, "runtime": target.runtime, "runtime_version": target.runtime_version},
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
    return recipe


def _adapter_record(adapter: Adapter | None) -> dict[str, Any]:
    """A local adapter is known by its hash, since a manifest holds no path."""
    if adapter is None:
        return {}
    repository = adapter.repository
    weights = repository.fetch(adapter.weights[:1]) / adapter.weights[0]
    name = repository.name if repository.commit else None
    return {"adapter": {"model": name, "commit": repository.commit, "sha256": sha256_of(weights)}}


def write_manifest(plan: Plan, report: Report, model: Path, hashed: dict[str, FileRecord]) -> None:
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
        files=record_files(model, hashed),
        checks=checks_record(report, plan.checks, model),
    ).write(model)
