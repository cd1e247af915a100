"""Which model on the Hub a directory was made from, and under which licence."""

import contextlib
import re
from dataclasses import dataclass, field

from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.front_matter import LICENCE_KEYS, MAX_BYTES, licence_in, licence_of, linked_file
from vlmconvert.core.hub import open_hub
from vlmconvert.core.hub_names import parse_hub_name
from vlmconvert.core.repository import Repository
from vlmconvert.families import Values
from vlmconvert.modeldir.directory import Blocked, ModelDirectory
from vlmconvert.modeldir.files import CONFIG
from vlmconvert.modeldir.licences import is_licence_file, with_working_link
from vlmconvert.modeldir.manifest import Manifest

from .card_licence import Licence, combined, stated_licence
from .contents import licence_files

_IN_HUB_CACHE = re.compile(r"models--([\w.-]+?)--([\w.-]+)[\\/]snapshots[\\/]([0-9a-f]{40})")


@dataclass(frozen=True)
class MergedAdapter:
    """Each field is None where the manifest does not tell."""

    model: str | None
    commit: str | None
    sha256: str | None


@dataclass(frozen=True)
class Origin:
    base_model: str | None
    relation: str | None
    """To the base model. None if it is not known."""
    licence: Licence
    """The source's."""
    stated_licence: Licence
    """From the options and the recipe. It has priority over an existing card."""
    licence_files: dict[str, bytes] = field(default_factory=dict)
    source_model: str | None = None
    """The Hub model that the build read, or else the base model."""
    adapter: MergedAdapter | None = None
    from_onnx: tuple[str, ...] = ()
    """The submodels that the publisher supplied."""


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


def _licence_files_of(base: Repository, directory: ModelDirectory, licence: Licence) -> dict[str, bytes]:
    """If the directory has licence files of its own, only the one that the card links to is added."""
    wanted = [file for file in base.sizes if is_licence_file(file)]
    if own := licence_files(directory):
        wanted = [file for file in wanted if file == linked_file(licence) and file not in own]
    return {file: base.read(file, 0, base.sizes[file]) for file in wanted}


def _hex(value: object) -> str | None:
    return value if isinstance(value, str) and re.fullmatch("[0-9a-f]{7,64}", value) else None


def _adapter(manifest: Manifest, recipe: Values) -> MergedAdapter | None:
    if isinstance(entry := manifest.source.get("adapter"), dict):
        return MergedAdapter(_hub_id(entry.get("model")), _hex(entry.get("commit")), _hex(entry.get("sha256")))
    if recipe.get("source.adapter") or "source.adapter" in manifest.local_keys:  # as earlier releases tell it
        return MergedAdapter(_hub_id(recipe.get("source.adapter")), _hex(recipe.get("source.adapter_revision")), None)
    return None


def _from_onnx(manifest: Manifest) -> tuple[str, ...]:
    return tuple(key.split(".")[1] for key in manifest.local_keys if key.endswith(".onnx"))


def _same(name: str | None, other: str | None) -> bool:
    return bool(name and other and name.lower() == other.lower())


def _relation(name: str | None, manifest: Manifest, recipe: Values) -> str | None:
    """It follows from what was built, however the base model came to be named."""
    source = _hub_id(manifest.source.get("model"))
    base = _hub_id(recipe.get("source.base"))
    if _adapter(manifest, recipe):
        return "finetune"
    if source is None and (base or "source.base" in manifest.local_keys):
        return "finetune"
    if source and not _same(name, source):
        return "finetune" if _same(name, base) else None
    return None if _from_onnx(manifest) else "quantized"


def find_origin(
    directory: ModelDirectory,
    base_model: str | None,
    licence: Licence | None,
    notes: list[str],
    *,
    offline: bool = False,
) -> Origin:
    """With `offline`, a licence that cannot be looked up gives a note instead of an error."""
    recipe = directory.recipe
    manifest = directory.recorded
    recorded = manifest.source
    source = _hub_id(recorded.get("model"))
    tuned_from = _hub_id(recipe.get("source.base"))
    name = base_model or _hub_id(recipe.get("publish.base_model")) or source or tuned_from
    commit = None
    if _same(name, source):
        commit = recorded.get("commit")
    elif _same(name, tuned_from):
        commit = recipe.get("source.base_revision")
    is_guess = name is None
    if is_guess:
        name, commit = _guess(directory)

    found = licence_in(recorded)
    files = {}
    try:
        if name:
            base = open_hub(name, str(commit) if commit else None)
            found = found or with_working_link(licence_of(base, MAX_BYTES), base)
            files = _licence_files_of(base, directory, found)
            if offline and not found:
                notes.append(f"The local cache has no licence of {name}. A real publish looks it up on the Hub.")
    except VlmconvertError as error:
        if error.exit_code == 1 and not is_guess and not offline:
            raise VlmconvertError(f"The licence of {name} cannot be looked up. {error.message}", error.fix) from error
        if is_guess:
            name = None
        else:
            notes.append(f"The licence of {name} cannot be looked up. {error.message} {error.fix}")
    in_recipe = stated_licence(*(recipe.get(f"publish.{key}") for key in LICENCE_KEYS))
    stated = combined(licence or {}, in_recipe)
    relation = _relation(name, manifest, recipe)
    if source and relation is None and not _same(name, source):
        notes.append(f"The model was built from {source}, so the card does not say how it relates to {name}.")
    if name and relation == "quantized" and "source.model" in manifest.local_keys:
        notes.append(
            f"The source was a local folder, and the card treats it as a copy of {name}. "
            "If it is a fine-tune, set source.base in the recipe and build again."
        )
    adapter = _adapter(manifest, recipe)
    return Origin(name, relation, found, stated, files, source or name, adapter, _from_onnx(manifest))
