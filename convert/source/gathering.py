"""Fetch a source and lay it out as one folder, in the form that the chosen transformers reads."""

import contextlib
import shutil
from pathlib import Path

from packaging.version import Version

from vlmconvert.convert.source.inspecting import Source
from vlmconvert.convert.source.older_form import for_transformers_4
from vlmconvert.core import textfiles
from vlmconvert.core.progress import Progress
from vlmconvert.validators.directory import CONFIG, SETTINGS_FILES, TEMPLATE_JINJA, TEMPLATE_JSON


def gather(source: Source, folder: Path, transformers: str, progress: Progress) -> None:
    """The source's own files are never changed: small ones are copied and weights are linked."""
    folder.mkdir()
    for repository, files in source.needed:
        fetched = repository.fetch(files, progress)
        for file in files:
            if file in source.small_files and source.small_files[file] is repository:
                copy_small(fetched / file, folder / file)
            else:
                link(fetched / file, folder / file if repository is source.model else adapter_folder(folder) / file)

    settings = {file: source.json(file) for file in SETTINGS_FILES if file in source.small_files}
    if not source.family.remote_code:  # transformers has the classes, and the exporter is written against them
        settings[CONFIG].pop("auto_map", None)
    for key in filter(None, (submodel.switched_off_by for submodel in source.family.submodels)):
        for section in (settings[CONFIG], settings[CONFIG].get("text_config") or {}):
            section.update({key: 0} if key in section and not source.is_openvino else {})
    if Version(transformers) < Version("5"):
        settings = for_transformers_4(settings)
    for file in SETTINGS_FILES:
        (folder / file).unlink(missing_ok=True)
    for file, data in settings.items():
        textfiles.write_json(folder / file, data)

    # Processors read a template from a file of its own only, and transformers prefers the older of the two.
    if source.template:
        (folder / TEMPLATE_JSON).unlink(missing_ok=True)
        (folder / TEMPLATE_JINJA).write_bytes(source.template.encode("utf-8", "replace"))


def adapter_folder(folder: Path) -> Path:
    """Apart from the model, since transformers loads an adapter that it finds beside the weights."""
    return folder.with_name("adapter")


def copy_small(origin: Path, copy: Path) -> None:
    data = origin.read_bytes()
    if origin.suffix in (".json", ".jinja"):
        with contextlib.suppress(UnicodeDecodeError):
            data = textfiles.decode(data).encode()
    copy.write_bytes(data)


def link(origin: Path, name: Path) -> None:
    """Windows grants symbolic links to few users, and a hard link cannot cross drives."""
    name.parent.mkdir(exist_ok=True)
    origin = origin.resolve()
    for make in (name.symlink_to, name.hardlink_to):
        with contextlib.suppress(OSError):
            make(origin)
            return
    shutil.copyfile(origin, name)
