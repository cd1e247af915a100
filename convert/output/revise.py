"""Carry a manifest over to a copy that `fix` or `publish` has changed, and note how it differs from the build."""

from dataclasses import replace

from vlmconvert.core.hashes import FileRecord
from vlmconvert.modeldir.directory import ModelDirectory
from vlmconvert.modeldir.files import MANIFEST, OVMS_GRAPH, is_model_file
from vlmconvert.modeldir.licences import is_licence_file
from vlmconvert.modeldir.manifest import Manifest
from vlmconvert.modeldir.model import model_for
from vlmconvert.modeldir.target import Target

from .provenance import recipe_with_target
from .users_files import adopted_files, may_be_fixed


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
