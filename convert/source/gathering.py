"""Fetch a source and lay it out as one folder, in the form that the chosen transformers reads."""

import contextlib
import copy
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from packaging.version import Version

from vlmconvert.core import textfiles, upstream
from vlmconvert.core.paths import link
from vlmconvert.core.progress import Progress
from vlmconvert.core.toolchains import Toolchain, provide
from vlmconvert.families import Submodel
from vlmconvert.modeldir.files import CONFIG, PREPROCESSOR, SETTINGS_FILES, TEMPLATE_JINJA, TEMPLATE_JSON, usual_file

from .model import Source
from .older_form import for_transformers_4
from .weight_files import write_index

_CLASS_KEYS = ("processor_class", "image_processor_type", "video_processor_type")
_PIXEL_RANGE = {"min_pixels": "shortest_edge", "max_pixels": "longest_edge"}


def gather(
    source: Source,
    folder: Path,
    toolchain: Toolchain,
    progress: Progress,
    planned: Collection[Submodel] = (),
) -> None:
    """The source's own files are never changed: small ones are copied and weights are linked.

    An optional submodel that is not `planned` is switched off in the config.
    A model that `is_rewritten` goes to `unmerged_folder` as it is stored, and `folder` is left without weights.
    """
    fetched = {id(repository): repository.fetch(files, progress) for repository, files in source.needed}
    stored = unmerged_folder(folder) if source.is_rewritten else folder
    for place, config in {stored: source.stored.config, folder: source.config}.items():
        gather_small(source, _switched_off(config, source, planned), place, toolchain)
    for file in source.stored.files:
        link(fetched[id(source.model)] / file, stored / usual_file(file))
    if source.stored.index:
        write_index(stored / source.stored.index, {tensor.name: tensor.file for tensor in source.stored.tensors})
    if source.adapter:
        for file in source.adapter.files:
            link(fetched[id(source.adapter.repository)] / file, adapter_folder(folder) / file)


def gather_small(source: Source, config: dict[str, Any], folder: Path, toolchain: Toolchain) -> None:
    folder.mkdir()
    for file, repository in source.small_files.items():
        copy_small(repository.fetch([file]) / file, folder / file)
    _write_settings(source, copy.deepcopy(config), folder, toolchain)


def _switched_off(config: dict[str, Any], source: Source, planned: Collection[Submodel]) -> dict[str, Any]:
    config = copy.deepcopy(config) | dict.fromkeys(source.family.unexported_switches, False)
    left_out = (submodel for submodel in source.family.submodels if submodel not in planned)
    for key in filter(None, (submodel.switched_off_by for submodel in left_out)):
        for section in (config, config.get("text_config") or {}):
            section.update({key: 0} if key in section and not source.is_openvino else {})
    return config


def _write_settings(source: Source, config: dict[str, Any], folder: Path, toolchain: Toolchain) -> None:
    settings = {file: source.json(file) for file in SETTINGS_FILES if file in source.small_files}
    settings[CONFIG] = config
    if source.family.default_preprocessor:
        settings.setdefault(PREPROCESSOR, source.family.default_preprocessor)
    if not source.family.remote_code:  # transformers has the classes, and the exporter is written against them
        settings[CONFIG].pop("auto_map", None)
    if Version(toolchain.transformers) < Version("5"):
        settings = for_transformers_4(settings)
    if not source.family.remote_code:
        known = upstream.auto_class_names(provide(toolchain))
        settings = {file: _without_removed_classes(data, known) for file, data in settings.items()}
    if source.json(CONFIG).get("model_type") != source.model_type:  # it names that family's processor too
        settings = {file: _without_processor_class(data) for file, data in settings.items()}
    for file in SETTINGS_FILES:
        (folder / file).unlink(missing_ok=True)
    for file, data in settings.items():
        textfiles.write_json(folder / file, _with_local_code(data, source.small_files))

    # Processors read a template from a file of its own only, and transformers prefers the older of the two.
    if source.template:
        (folder / TEMPLATE_JSON).unlink(missing_ok=True)
        (folder / TEMPLATE_JINJA).write_bytes(source.template.encode("utf-8", "replace"))


def unmerged_folder(folder: Path) -> Path:
    return folder.with_name("unmerged")


def adapter_folder(folder: Path) -> Path:
    """Apart from the model, since transformers loads an adapter that it finds beside the weights."""
    return folder.with_name("adapter")


def copy_small(origin: Path, destination: Path) -> None:
    data = origin.read_bytes()
    if origin.suffix in (".json", ".jinja"):
        with contextlib.suppress(UnicodeDecodeError):
            data = textfiles.decode(data).encode()
    destination.write_bytes(data)


def _without_processor_class(settings: dict[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in settings.items() if key != "processor_class"}
    return {key: _without_processor_class(value) if isinstance(value, dict) else value for key, value in kept.items()}


def _without_removed_classes(settings: dict[str, Any], known: set[str]) -> dict[str, Any]:
    """Without the name of a class, transformers takes the family's own."""
    settings = {
        key: _without_removed_classes(value, known) if isinstance(value, dict) and key.endswith("_processor") else value
        for key, value in settings.items()
        if key not in _CLASS_KEYS or str(value).removesuffix("Fast") in known or str(value) in known
    }
    # Qwen2.5-VL's own image processor, which early fine-tunes name, kept its limits under these keys.
    if isinstance(size := settings.get("size"), dict) and size.keys() & _PIXEL_RANGE.keys():
        settings["size"] = {_PIXEL_RANGE.get(key, key): value for key, value in size.items()}
        settings["size"] |= {edge: settings[key] for key, edge in _PIXEL_RANGE.items() if settings.get(key)}
    return settings


def _with_local_code(settings: dict[str, Any], files: Collection[str]) -> dict[str, Any]:
    """Trainers save `maker/model--module.Class`, which would fetch the newest module though a copy is at hand."""

    def local(reference: Any) -> Any:
        if isinstance(reference, list):
            return list(map(local, reference))
        match = re.fullmatch(r".+--((\w+)\.\w+)", str(reference))
        return match[1] if match and f"{match[2]}.py" in files else reference

    if not isinstance(auto_map := settings.get("auto_map"), dict):
        return settings
    return settings | {"auto_map": {key: local(reference) for key, reference in auto_map.items()}}
