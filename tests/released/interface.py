"""The installed vlmconvert as its commands show it, so that any module may move."""

import json
import os
import subprocess
import sys

SCHEMA_WORDS = ("type", "enum", "default", "minimum", "exclusiveMinimum", "maximum", "minLength", "maxLength")


def output_of(*arguments, status=0, folder=None):
    command = [sys.executable, "-P", "-m", "vlmconvert", *map(str, arguments)]
    environment = {**os.environ, "HF_HUB_OFFLINE": "1"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == status, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def rule_names():
    rows = [line.split() for line in output_of("explain", "--list").splitlines()]
    return {row[0]: row[-1] for row in rows}


def shipped_recipe_names():
    return [line.split()[0] for line in output_of("recipes").splitlines()]


def recipe_schema():
    return json.loads(output_of("recipes", "--schema"))


def recipe_keys():
    """By dotted key. `*` stands for any name, and `[]` for a list's items."""
    schema = recipe_schema()

    def keys_below(prefix, section):
        children = dict(section.get("properties", {}))
        if isinstance(section.get("additionalProperties"), dict):
            children["*"] = section["additionalProperties"]
        if "items" in section:
            children["[]"] = section["items"]
        for name, child in children.items():
            shared = schema["$defs"][child["$ref"].rpartition("/")[2]] if "$ref" in child else {}
            definition = shared | child
            yield prefix + name, {word: definition[word] for word in SCHEMA_WORDS if word in definition}
            yield from keys_below(f"{prefix}{name}.", definition)

    return dict(keys_below("", schema))
