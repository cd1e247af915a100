"""Which model on the Hub a directory was made from, and under which licence."""

import contextlib
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vlmconvert.convert.publish.contents import licence_files
from vlmconvert.convert.source.licences import is_licence_file
from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.front_matter import MAX_BYTES, licence_in, licence_of
from vlmconvert.core.hub import open_hub
from vlmconvert.core.hub_names import parse_hub_name
from vlmconvert.core.manifest import Manifest
from vlmconvert.core.repository import Repository
from vlmconvert.validators.directory import CONFIG, Blocked, ModelDirectory

_IN_HUB_CACHE = re.compile(r"models--([\w.-]+?)--([\w.-]+)[\\/]snapshots[\\/]([0-9a-f]{40})")


@dataclass(frozen=True)
class Origin:
    base_model: str | None
    relation: str
    licence: dict[str, Any]
    """Keys of a card's front matter."""
    licence_is_stated: bool
    """By the user, which outranks an existing card."""
    licence_files: dict[str, bytes] = field(default_factory=dict)


def _hub_id(value: object) -> str | None:
    named = parse_hub_name(value) if isinstance(value, str) else None
    return named[0] if named else None


def _guess(directory: ModelDirectory) -> tuple[str | None, str | None]:
    """optimum-intel writes what it was given into config.json, which may as well be a relative path."""
    with contextlib.suppress(Blocked):
        written = str(directory.values(CONFIG).get("_name_or_path"))
        cached = _IN_HUB_CACHE.search(written)
        return (f"{cached[1]}/{cached[2]}", cached[3]) if cached else (_hub_id(written), None)
    return None, None


def _licence_files_of(base: Repository) -> dict[str, bytes]:
    return {file: base.read(file, 0, size) for file, size in base.sizes.items() if is_licence_file(file)}


def find_origin(directory: ModelDirectory, base_model: str | None, licence: str | None, notes: list[str]) -> Origin:
    recipe, relation = directory.recipe, "quantized"
    manifest = directory.manifest if isinstance(directory.manifest, Manifest) else Manifest({}, {}, {}, {})
    recorded = manifest.source
    name, commit = base_model or _hub_id(recipe.get("publish.base_model")), None
    if name is None and _hub_id(recorded.get("model")):
        name, commit = _hub_id(recorded["model"]), recorded.get("commit")
        merged = recipe.get("source.adapter") or "source.adapter" in manifest.local_keys
        relation = "finetune" if merged else relation
    if name is None and _hub_id(recipe.get("source.base")):
        name, commit, relation = _hub_id(recipe.get("source.base")), recipe.get("source.base_revision"), "finetune"
    is_guess = name is None
    name, commit = _guess(directory) if is_guess else (name, commit)

    found, files = licence_in(recorded), {}
    try:
        if name:
            base = open_hub(name, str(commit) if commit else None)
            found = found or licence_of(base, MAX_BYTES)
            files = {} if licence_files(directory) else _licence_files_of(base)
    except VlmconvertError as error:
        if error.exit_code == 1 and not is_guess:
            raise VlmconvertError(f"The licence of {name} cannot be looked up. {error.message}", error.fix) from error
        notes += [] if is_guess else [f"The licence of {name} cannot be looked up: {error.message}"]
        name = None if is_guess else name
    stated = licence or recipe.get("publish.license")
    if stated and str(stated).lower() != found.get("license"):
        found = {"license": str(stated).lower()}
    return Origin(name, relation, found, bool(stated), files)


def add_licence_files(origin: Origin, folder: Path) -> list[str]:
    added = [name for name in origin.licence_files if not (folder / name).exists()]
    for name in added:
        (folder / name).write_bytes(origin.licence_files[name])
    return added
