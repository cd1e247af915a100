"""The names that a release's docs show still exist and take the same arguments."""

import dataclasses
import inspect
import math
import operator
from importlib.metadata import entry_points

import pytest
import yaml
from jsonschema import Draft202012Validator

import vlmconvert
from tests.released import DOCUMENTED, RECORD, interface, released
from tests.released.interface import output_of

# For each limit: what its absence means, and how today's must compare with the released one.
LIMITS = {
    "minimum": (-math.inf, operator.le),
    "exclusiveMinimum": (-math.inf, operator.le),
    "minLength": (0, operator.le),
    "maximum": (math.inf, operator.ge),
    "maxLength": (math.inf, operator.ge),
}


def types_of(definition):
    kinds = definition.get("type", ())
    return {kinds} if isinstance(kinds, str) else set(kinds)


@pytest.fixture(scope="module")
def recipe_keys():
    return interface.recipe_keys()


@pytest.mark.parametrize(("name", "parameters"), DOCUMENTED["functions"].items(), ids=DOCUMENTED["functions"])
def test_a_function_takes_its_documented_arguments(name, parameters):
    signature = inspect.signature(getattr(vlmconvert, name))
    star = parameters.index("*")

    signature.bind(*parameters[:star], **dict.fromkeys(parameters[star + 1 :]))
    signature.bind(*parameters[: 2 if name == "evaluate" else 1])
    assert list(signature.parameters)[:star] == parameters[:star]


@pytest.mark.parametrize(("name", "members"), DOCUMENTED["classes"].items(), ids=DOCUMENTED["classes"])
def test_a_class_keeps_its_documented_members(name, members):
    public = getattr(vlmconvert, name)
    fields = dataclasses.fields(public) if dataclasses.is_dataclass(public) else ()

    assert name in vlmconvert.__all__
    assert set(members) <= {*dir(public), *(field.name for field in fields)}


def test_errors_keep_the_attributes_that_they_get_when_raised(recipe):
    with pytest.raises(vlmconvert.RecipeError) as raised:
        vlmconvert.build(recipe("checkpoint", "target: {device: cpuu}"), dry_run=True)
    (problem,) = raised.value.problems

    assert "recipe.yaml:3:" in str(problem.place)
    assert "cpuu" in problem.message
    assert "cpu" in problem.fix
    assert isinstance(raised.value, vlmconvert.UsageError)
    assert issubclass(vlmconvert.UsageError, vlmconvert.VlmconvertError)
    assert issubclass(vlmconvert.CheckFailed, vlmconvert.VlmconvertError)


@pytest.mark.parametrize(("name", "words"), DOCUMENTED["commands"].items(), ids=DOCUMENTED["commands"])
def test_a_command_keeps_its_flags_and_choices(name, words):
    (entry_point,) = entry_points(group="console_scripts", name="vlmconvert")
    now = set()
    for parameter in entry_point.load().commands[name].params:
        prefix = f"{parameter.opts[-1]}=" if parameter.param_type_name == "option" else ""
        now |= {*parameter.opts, *(f"{prefix}{choice}" for choice in getattr(parameter.type, "choices", ()))}

    assert set(words) <= now


def test_rule_codes_keep_their_names():
    assert DOCUMENTED["rules"].items() <= interface.rule_names().items()


def test_shipped_recipes_keep_their_names():
    assert set(DOCUMENTED["recipes"]) <= set(interface.shipped_recipe_names())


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

    for name in ("recipe-1.yaml", "recipe-2.yaml"):
        validator.validate(yaml.safe_load((RECORD / name).read_text("utf-8")))
    validator.validate({"source": {"model": "my-org/my-model"}})


def test_a_wrong_recipe_exits_with_2(recipe):
    output_of("build", recipe("checkpoint", "target: {device: cpuu}"), "--dry-run", status=2)
