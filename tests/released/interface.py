"""The names that programs use, read only through what is public, so that any module may move."""

import dataclasses
import inspect
import json
import os
import subprocess
import sys
from importlib.metadata import entry_points

import click

import vlmconvert

REQUIRES = "requires "
"""Starts a fact that binds the caller. Those may go and may not come, unlike all the others."""

SCHEMA_WORDS = ("type", "enum", "default", "minimum", "exclusiveMinimum", "maximum", "minLength", "maxLength")


def output_of(*arguments, status=0, folder=None):
    command = [sys.executable, "-P", "-m", "vlmconvert", *map(str, arguments)]
    environment = {**os.environ, "HF_HUB_OFFLINE": "1"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == status, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def python_facts():
    return {name: list(_facts_of(getattr(vlmconvert, name))) for name in vlmconvert.__all__}


def _facts_of(public):
    if not inspect.isclass(public):
        yield "is a function"
        yield from _signature_facts(public)
        return
    if dataclasses.is_dataclass(public):
        for position, field in enumerate(dataclasses.fields(public)):
            yield f"field {position} is {field.name}"
    if issubclass(public, BaseException):
        yield from _exception_facts(public)
    # The default of an exception's argument is wording, which may change.
    yield from _signature_facts(public, with_defaults=not issubclass(public, BaseException))
    yield from _member_facts(public)


def _exception_facts(error):
    candidates = {"Exception": Exception} | {name: getattr(vlmconvert, name) for name in sorted(vlmconvert.__all__)}
    for name, other in candidates.items():
        if inspect.isclass(other) and issubclass(other, BaseException) and other is not error:
            yield f"is caught as {name}" if issubclass(error, other) else f"is not caught as {name}"
    yield f"exits with {error.exit_code}"


def _member_facts(owner):
    fields = {field.name for field in dataclasses.fields(owner)} if dataclasses.is_dataclass(owner) else set()
    for name in sorted({*dir(owner), *fields} - set(dir(Exception))):
        if name.startswith("_"):
            continue
        if inspect.isfunction(member := getattr(owner, name, None)):
            yield f"has the method {name}"
            yield from (f"{fact} in {name}()" for fact in _signature_facts(member) if " self" not in fact)
        else:
            yield f"has the attribute {name}"


def _signature_facts(function, with_defaults=True):
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        place = "" if parameter.kind is parameter.KEYWORD_ONLY else f" at {position}"
        yield f"takes {parameter.name}, {parameter.kind.description}{place}"
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if parameter.default is parameter.empty:
            yield f"{REQUIRES}{parameter.name}"
        elif with_defaults:
            yield f"{parameter.name} defaults to {_shown(parameter.default)}"


def _shown(default):
    """Without what may change freely: a function's name and address, and the number of a class's fields."""
    if callable(default):
        return "a function"
    if dataclasses.is_dataclass(default) and default == type(default)():
        return f"{type(default).__name__}()"
    return repr(default)


def command_facts():
    (entry_point,) = entry_points(group="console_scripts", name="vlmconvert")
    group = entry_point.load()
    root = click.Context(group, **group.context_settings)
    facts = {"vlmconvert": _command_facts(group, root)}
    for name in group.list_commands(root):
        command = group.get_command(root, name)
        facts[f"vlmconvert {name}"] = _command_facts(command, click.Context(command, root))
    return facts


def _command_facts(command, context):
    parameters = [parameter.to_info_dict() for parameter in command.get_params(context)]
    arguments = [parameter for parameter in parameters if parameter["param_type_name"] == "argument"]
    options = [parameter for parameter in parameters if parameter["param_type_name"] == "option"]
    facts = []
    # A caller sees an argument's position, and never its name.
    for position, argument in enumerate(arguments):
        facts += _parameter_facts(f"argument {position}", argument)
    for option in options:
        for flag in option["opts"]:
            facts += [f"{flag} is also {other}" for other in option["opts"] if other != flag]
            if flag.startswith("--"):
                facts += _parameter_facts(flag, option)
    return sorted(facts)


def _parameter_facts(label, parameter):
    yield f"{label} is a switch" if parameter.get("is_flag") else f"{label} takes a value"
    if parameter["multiple"] or parameter["nargs"] == -1:
        yield f"{label} may be repeated"
    if parameter["required"]:
        yield f"{REQUIRES}{label}"
    elif parameter.get("is_flag"):
        yield f"{label} is {'on' if parameter['default'] else 'off'} by default"
    else:
        yield f"{label} defaults to {parameter['default']!r}"
    for choice in parameter["type"].get("choices", ()):
        yield f"{label} may be {choice}"
    if parameter["type"].get("case_sensitive") is False:
        yield f"{label} may be in any case"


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
