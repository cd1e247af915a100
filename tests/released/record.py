"""Write the record. From the repository's root, with the Python of a checkout of the release:

RELEASE/.venv/bin/python -m tests.released.record CHECKPOINT FOLDER

CHECKPOINT is the tests' small LLaVA. For a later release, give a new FOLDER: an earlier record still binds.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from tests.released import interface
from tests.released.outputs import OUTPUTS, Workspace, default_settings, fields_of


def record(workspace, folder):
    files = {
        "python.json": interface.python_facts(),
        "commands.json": interface.command_facts(),
        "rules.json": interface.rule_names(),
        "recipe_keys.json": interface.recipe_keys(),
        "shipped_recipes.json": interface.shipped_recipe_names(),
        "json_fields.json": {name: fields_of(make(workspace)) for name, make in OUTPUTS.items()},
        "default_settings.json": {device: default_settings(workspace, device) for device in ("cpu", "npu")},
    }
    folder.mkdir(exist_ok=True)
    for name, facts in files.items():
        (folder / name).write_text(json.dumps(facts, indent=2) + "\n", "utf-8")
    shutil.copy(workspace.model / "vlmconvert.json", folder)


if __name__ == "__main__":
    checkpoint, destination = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch:
        record(Workspace(Path(scratch), checkpoint), destination)
