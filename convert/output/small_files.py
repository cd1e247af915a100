"""The small files of a built directory: the exporter's, free of local paths, and the load settings."""

import contextlib
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import Any

from vlmconvert.core import textfiles
from vlmconvert.kinds import Runtime
from vlmconvert.modeldir import ovms
from vlmconvert.modeldir.directory import Blocked, open_directory
from vlmconvert.modeldir.files import CONFIG, OVMS_GRAPH, PROPERTIES, SETTINGS_FILES, is_weights_or_export
from vlmconvert.modeldir.model import Model
from vlmconvert.modeldir.ovms_options import config_changes, move_to_device, server_options
from vlmconvert.modeldir.properties import recommended_properties, runtime_device_name
from vlmconvert.modeldir.target import Target

_PATH_KEYS = ("_name_or_path", "name_or_path", "tokenizer_file", "special_tokens_map_file", "vocab_file", "merges_file")


def collect_small_files(source: Path, traced: Path, output: Path, leave_out: Collection[str] = ()) -> None:
    """The exporter's files win: its config.json holds learned values. It skips others without a word, though."""
    has_template = any(traced.glob("chat_template.*"))
    for folder in dict.fromkeys((source, traced)):
        for path in folder.iterdir():
            outdated = (
                path.name in leave_out if folder == traced else has_template and path.name.startswith("chat_template.")
            )
            is_for_another_build = path.name == OVMS_GRAPH
            if not (is_weights_or_export(path.name) or outdated or is_for_another_build) and path.is_file():
                shutil.copyfile(path, output / path.name)
    for file in SETTINGS_FILES:
        if (output / file).exists():
            settings = textfiles.read_json_object(output / file)
            if (clean := without_paths(settings)) != settings:
                textfiles.write_json(output / file, clean)


def without_paths(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {key: without_paths(inner) for key, inner in value.items() if key not in _PATH_KEYS}


def write_runtime_files(output: Path, target: Target) -> list[str]:
    """Return what changed in the files that were there."""
    settings = {
        "runtime": target.runtime,
        "device": runtime_device_name(target),
        "properties": recommended_properties(target),
    }
    textfiles.write_json(output / PROPERTIES, settings)
    model = Model(open_directory(output), target)
    if OVMS_GRAPH in model.directory.sizes:
        return _follow_target(model) if target.device_is_stated else []
    return _prepare_for_server(model) if target.runtime == Runtime.OVMS else []


def _prepare_for_server(model: Model) -> list[str]:
    folder = model.directory.path
    (folder / OVMS_GRAPH).write_bytes(ovms.graph_text(server_options(model)).encode())
    changes = config_changes(model)
    if changes:
        textfiles.write_json(folder / CONFIG, model.config.data | changes)
    return [f"Repeated {key} at the top of {CONFIG}, where OVMS looks for the context length." for key in changes]


def _follow_target(model: Model) -> list[str]:
    device = model.target.device_name
    with contextlib.suppress(Blocked, ValueError):  # a rule names the fault
        text = model.directory.text(OVMS_GRAPH)
        served = ovms.read_graph(text)
        is_on_device = device in (served.options.device, served.options.device.partition(".")[0])
        if not is_on_device and not ovms.has_undescribed_fields(text):
            move_to_device(served, model.target)
            (model.directory.path / OVMS_GRAPH).write_bytes(served.text().encode())
            return [f"Set the device in {OVMS_GRAPH} to {device}."]
    return []
