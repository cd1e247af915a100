"""The small files of a built directory: the exporter's, free of local paths, and the load settings."""

import shutil
from collections.abc import Collection
from pathlib import Path
from typing import Any

from vlmconvert.core import textfiles
from vlmconvert.kinds import Runtime
from vlmconvert.modeldir.directory import open_directory
from vlmconvert.modeldir.files import OVMS_GRAPH, PROPERTIES, SETTINGS_FILES, is_weights_or_export
from vlmconvert.modeldir.model import family_if_any
from vlmconvert.modeldir.ovms import graph_text
from vlmconvert.modeldir.properties import recommended_properties, runtime_device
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
            if not is_weights_or_export(path.name) and not outdated and path.is_file():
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


def write_runtime_files(output: Path, target: Target) -> None:
    settings = {
        "runtime": target.runtime,
        "device": runtime_device(target).plugin,
        "properties": recommended_properties(target),
    }
    textfiles.write_json(output / PROPERTIES, settings)
    if target.runtime == Runtime.OVMS and not (output / OVMS_GRAPH).exists():
        (output / OVMS_GRAPH).write_bytes(graph_text(target, family_if_any(open_directory(output))).encode())
