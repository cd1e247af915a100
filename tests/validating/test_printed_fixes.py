"""Follow the fixes that vlmconvert prints. test_fix.py follows those that `vlmconvert fix` makes."""

import ast
import re
import shlex

import click
import pytest

from tests.support.cases import CASES
from tests.support.runtime import observe
from tests.support.sources import source_trees
from vlmconvert.cli import main
from vlmconvert.convert.recipe.reading import load_recipe
from vlmconvert.families import Values
from vlmconvert.modeldir.properties import parse_properties
from vlmconvert.runtime.known_errors import KNOWN_ERRORS, recognize

TEXTS = {
    node.value
    for _, tree in source_trees()
    for node in ast.walk(tree)
    if isinstance(node, ast.Constant) and isinstance(node.value, str)
}
COMMANDS = {command for text in TEXTS for command in re.findall(r"`(vlmconvert [^`]+)`", text)}
COMMANDS |= {known.check for known in KNOWN_ERRORS}
SETTINGS = {setting for text in TEXTS for setting in re.findall(r"`(\w+\.[\w.]+): ([\w.-]+)`", text)}


@pytest.mark.parametrize("command", sorted(COMMANDS))
def test_an_advised_command_and_its_options_exist(command):
    _, name, *words = shlex.split(command)
    known = {option for parameter in main.commands[name].get_params(click.Context(main)) for option in parameter.opts}

    assert {word for word in words if re.match("--?[a-z]", word)} <= known


@pytest.mark.parametrize(("key", "value"), sorted(SETTINGS))
def test_an_advised_setting_is_one_that_a_recipe_takes(recipe, key, value):
    assert Values("", load_recipe(recipe("maker/model"), [f"{key}={value}"]).data).get(key) is not None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("PARAM007-ovms", "ATTENTION_BACKEND=SDPA"),
        ("PARAM008-beam", "ATTENTION_BACKEND=SDPA"),
        ("SET003-flat", 'DEVICE_PROPERTIES={"NPU": {"MAX_PROMPT_LEN": 2048}}'),
    ],
)
def test_the_property_that_explain_advises_ends_the_real_error(store, copy_of, name, advice):
    (case,) = (case for case in CASES if str(case) == name)
    folder = copy_of(store.export(case.family))
    case.damage(folder, store)

    error = observe(folder, case.family, runtime=case.target.get("runtime", "genai"), **case.observed_with)
    ((known, _),) = recognize(error)
    assert advice in known.fix

    assert observe(folder, case.family, backend="", extra=parse_properties((advice,)))["tokens"]
