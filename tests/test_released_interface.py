"""A program written against a release keeps working: names may be added, and none may go, change or move."""

import json
import math
import operator
import os
import subprocess
import sys

import pytest
import yaml
from jsonschema import Draft202012Validator

import vlmconvert
from tests.released import RECORD, interface, released
from tests.released.interface import REQUIRES, output_of
from tests.support.store import ROOT

PYTHON = released("python.json")
COMMANDS = released("commands.json")
RULES = released("rules.json")
# For each limit: what its absence means, and how today's must compare with the released one.
LIMITS = {
    "minimum": (-math.inf, operator.le),
    "exclusiveMinimum": (-math.inf, operator.le),
    "minLength": (0, operator.le),
    "maximum": (math.inf, operator.ge),
    "maxLength": (math.inf, operator.ge),
}


def assert_kept(then, now):
    promises = [fact for fact in then if not fact.startswith(REQUIRES)]
    assert [fact for fact in now if fact in promises] == promises
    assert [fact for fact in now if fact.startswith(REQUIRES) and fact not in then] == []


def types_of(definition):
    kinds = definition["type"]
    return {kinds} if isinstance(kinds, str) else set(kinds)


@pytest.fixture(scope="module")
def command_facts():
    """From a new process, since click keeps the help option of a command's first context, which another test made."""
    code = "import json, tests.released.interface as interface; print(json.dumps(interface.command_facts()))"
    return json.loads(
        subprocess.check_output([sys.executable, "-P", "-c", code], env=os.environ | {"PYTHONPATH": str(ROOT)})
    )


@pytest.fixture(scope="module")
def recipe_keys():
    return interface.recipe_keys()


@pytest.mark.parametrize("name", PYTHON)
def test_a_public_name_keeps_its_parameters_fields_and_members(name):
    assert name in vlmconvert.__all__
    assert_kept(PYTHON[name], interface.python_facts()[name])


def test_errors_keep_the_attributes_that_they_get_when_raised(recipe, tmp_path):
    with pytest.raises(vlmconvert.RecipeError) as raised:
        vlmconvert.build(recipe("checkpoint", "target: {device: cpuu}"), dry_run=True)
    (problem,) = raised.value.problems
    report = vlmconvert.Report("model", "llava", "cpu", "genai", (), (), ())
    failed = vlmconvert.CheckFailed(report, tmp_path / "page.html")
    plain = vlmconvert.VlmconvertError("cause", "cure")

    assert "recipe.yaml:3:" in str(problem.place)
    assert "cpuu" in problem.message
    assert "cpu" in problem.fix
    assert (failed.report, failed.page) == (report, tmp_path / "page.html")
    assert (plain.message, plain.fix) == ("cause", "cure")


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_keeps_its_arguments_flags_choices_and_defaults(command_facts, command):
    assert_kept(COMMANDS[command], command_facts[command])


def test_rule_codes_keep_their_names():
    now = interface.rule_names()

    assert {code: now.get(code) for code in RULES} == RULES


def test_shipped_recipes_keep_their_names():
    assert set(released("shipped_recipes.json")) - set(interface.shipped_recipe_names()) == set()


def test_recipe_keys_keep_their_types_values_defaults_and_ranges(recipe_keys):
    for key, then in released("recipe_keys.json").items():
        assert key in recipe_keys
        now = recipe_keys[key]
        assert types_of(then) <= types_of(now), key
        if "enum" in now:
            assert "enum" in then, key
            assert set(then["enum"]) <= set(now["enum"]), key
        if "default" in then:
            assert now.get("default") == then["default"], key
        for limit, (unlimited, is_as_wide) in LIMITS.items():
            assert is_as_wide(now.get(limit, unlimited), then.get(limit, unlimited)), f"{limit} of {key}"


def test_the_schema_for_editors_accepts_the_stored_recipe_and_one_with_only_a_model():
    validator = Draft202012Validator(interface.recipe_schema())

    validator.validate(yaml.safe_load((RECORD / "recipe-1.yaml").read_text("utf-8")))
    validator.validate({"source": {"model": "my-org/my-model"}})


def test_a_wrong_recipe_exits_with_2(recipe):
    output_of("build", recipe("checkpoint", "target: {device: cpuu}"), "--dry-run", status=2)
