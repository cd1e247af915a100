"""Give scalars the types that the JSON Schema asks for, then let the schema judge them."""

import contextlib
import functools
import json
import re
from collections.abc import Iterator
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker, ValidationError

from vlmconvert.core.errors import nearest
from vlmconvert.core.hub_names import parse_hub_name
from vlmconvert.core.wording import listed, shortened
from vlmconvert.kinds import Npu
from vlmconvert.modeldir.npu import parse_npu
from vlmconvert.modeldir.target import LONGEST_SIDE, parse_bytes, parse_size
from vlmconvert.recipes import SHIPPED

from .problems import Place, Problem
from .syntax import Node

Schema = dict[str, Any]
_BOOLEANS = {
    **dict.fromkeys(("true", "yes", "y", "on", "1"), True),
    **dict.fromkeys(("false", "no", "n", "off", "0"), False),
}
_SYNONYMS = {"f32": "fp32", "float32": "fp32", "f16": "fp16", "float16": "fp16"}
_KINDS = {"object": "a mapping", "array": "a list", "string": "text", "integer": "a whole number", "number": "a number"}
_KINDS["boolean"] = "true or false"
_FORMATS = {
    "image-size": f"a width and height from 1 to {LONGEST_SIDE}",
    "group-size": "-1 for channel-wise, or a positive even number",
    "hub-id": "a Hub id",
    "npu": f"{listed(Npu, 'or')}, or a whole processor name such as Core Ultra 7 258V",
    "bytes": "an amount of memory with a unit",
    "location": "free of control characters; in double quotes, a backslash makes one",
}
_FORMATS["path"] = _FORMATS["location"]

_checker = FormatChecker(())
_checker.checks("image-size", ValueError)(lambda value: not isinstance(value, str) or bool(parse_size(value)))
_checker.checks("bytes", ValueError)(lambda value: not isinstance(value, str) or bool(parse_bytes(value)))
_checker.checks("npu", ValueError)(lambda value: not isinstance(value, str) or bool(parse_npu(value)))
_checker.checks("group-size")(lambda value: type(value) is not int or value < 0 or (value > 0 and value % 2 == 0))
_checker.checks("hub-id")(lambda value: not isinstance(value, str) or parse_hub_name(value) is not None)
for _name in ("location", "path"):
    _checker.checks(_name)(lambda value: not isinstance(value, str) or not re.search("[\0-\x1f\x7f-\x9f]", value))


@functools.cache
def recipe_schema() -> Schema:
    schema: Schema = json.loads((SHIPPED / "recipe.schema.json").read_bytes())
    return schema


def resolved(schema: Schema) -> Schema:
    return {**recipe_schema()["$defs"][schema["$ref"].rpartition("/")[2]], **schema} if "$ref" in schema else schema


def typed(node: Node, schema: Schema) -> Any:
    """The value that the writer meant. What cannot be read that way is left as it is, for the schema to refuse."""
    schema = resolved(schema)
    value = node.value
    if isinstance(value, dict):
        other = schema.get("additionalProperties") or {}
        known = schema.get("properties", {})
        children = (
            (key, child) for key, child in value.items() if child.value is not None or not (key in known or other)
        )
        return {key: typed(child, known.get(key, other)) for key, child in children if key != "$schema"}
    if isinstance(value, list):
        items = [typed(item, schema.get("items", {})) for item in value]
        is_pair = schema.get("format") == "image-size" and len(items) == 2
        return _typed_text("{}x{}".format(*items), schema) if is_pair else items
    if value is not None and schema.get("type") == "array":
        texts = value.split(",") if schema["items"].get("format") == "npu" else [value]
        return [_typed_text(text, schema["items"]) for text in texts]
    return None if value is None else _typed_text(value, schema)


def _typed_text(text: str, schema: Schema) -> Any:
    text = re.sub(r"^[“”„‘’](.*)[“”‘’]$", r"\1", text.strip())
    kind = schema.get("type")
    word = text.lower()
    if kind == "boolean":
        return _BOOLEANS.get(word, text)
    if kind in ("integer", "number"):
        if schema.get("format") == "group-size" and re.fullmatch(r"channel[-_ ]?wise|per[-_ ]?channel", word):
            return -1
        number = _number(word, whole=kind == "integer")
        return text if number is None else number
    if "enum" in schema:
        return _SYNONYMS.get(word, word) if _SYNONYMS.get(word, word) in schema["enum"] else text
    if schema.get("format") == "image-size":
        with contextlib.suppress(ValueError):
            return str(parse_size(text))
    if schema.get("format") == "npu":
        with contextlib.suppress(ValueError):
            return parse_npu(text).value
    if schema.get("format") == "hub-id" and (named := parse_hub_name(text)):
        return named[0]
    return text


def _number(text: str, *, whole: bool) -> int | float | None:
    text = re.sub("^[−–]", "-", text).replace("_", "")
    if whole and re.fullmatch(r"[1-9][0-9]{0,2}([, ][0-9]{3})+", text):
        text = re.sub("[, ]", "", text)
    match = re.fullmatch(r"([-+]?(?:[0-9]{1,15}[.,]?[0-9]{0,20}|\.[0-9]{1,20})(?:e[-+]?[0-9]{1,2})?) ?(%?)", text)
    if match is None or (whole and (match[2] or re.search(r"\.[0-9]{3}$", text))):  # 1.000 may be a thousand
        return None
    number = float(match[1].replace(",", ".")) / (100 if match[2] else 1)
    return int(number) if whole and number.is_integer() else number


def place_of(root: Node, path: list[str | int], *, of_key: bool = False) -> Place:
    """Where a value stands, or as near to that as the tree goes."""
    node = root
    place = root.place
    for step in path:
        if isinstance(node.value, dict) and step in node.value:
            key_place = node.key_places[str(step)]
            node = node.value[str(step)]
            place = key_place if of_key or node.value is None or isinstance(node.value, dict) else node.place
        elif isinstance(node.value, list) and isinstance(step, int):
            node = node.value[step]
            place = node.place
        else:
            break
    return place


def schema_problems(data: Any, root: Node) -> Iterator[Problem]:
    errors = list(Draft202012Validator(recipe_schema(), format_checker=_checker).iter_errors(data))
    mistyped = {tuple(error.absolute_path) for error in errors if error.validator == "type"}
    for error in errors:
        path: list[str | int] = list(error.absolute_path)
        schema = error.schema if isinstance(error.schema, dict) else {}
        if error.validator == "additionalProperties":
            for key in error.instance.keys() - schema["properties"].keys():
                yield _unknown_key(key, path, schema, place_of(root, [*path, key], of_key=True))
        elif error.validator == "required":
            yield Problem(place_of(root, path), "source.model is required.", "Add `source: {model: owner/name}`.")
        elif error.validator == "type" or tuple(path) not in mistyped:
            name = ".".join(map(str, path)) or "A recipe"
            found = _KINDS["object"] if isinstance(error.instance, dict) else shortened(repr(error.instance), 60)
            yield Problem(
                place_of(root, path), f"{name} is {found}, but must be {_demand(error, schema)}.", _hint(error, schema)
            )


def _demand(error: ValidationError, schema: Schema) -> str:
    if "enum" in schema:
        return listed((word for word in map(str, schema["enum"]) if "." not in word), "or")  # no numbered GPUs
    limit = error.validator_value
    return {
        "type": _KINDS.get(str(limit), ""),
        "format": _FORMATS.get(str(limit), ""),
        "minimum": f"at least {limit}",
        "exclusiveMinimum": f"more than {limit}",
        "maximum": f"at most {limit}",
        "minLength": "not empty",
        "maxLength": f"at most {limit} characters",
    }.get(str(error.validator), "written another way")


def _hint(error: ValidationError, schema: Schema) -> str:
    if list(error.absolute_path) == ["version"]:
        return "Upgrade vlmconvert if the recipe was written for a later one."
    if "enum" in schema and (guess := nearest(str(error.instance), schema["enum"])):
        return f"Did you mean {guess}?"
    if schema.get("type") == "object" and schema["properties"]:
        return f"Put its keys below it, indented, with a space after each colon: {listed(schema['properties'])}."
    return f"For example: {schema['examples'][0]}" if "examples" in schema else ""


def _unknown_key(key: str, path: list[str | int], schema: Schema, place: Place) -> Problem:
    where = ".".join(map(str, path)) or "a recipe"
    homes = [
        f"{name}.{key}"
        for name, section in recipe_schema()["properties"].items()
        if key in section.get("properties", {})
    ]
    if key in recipe_schema()["$defs"]["submodel"]["properties"]:
        homes.append(f"submodels.language.{key}")
    if key in recipe_schema()["properties"]:
        homes.append(f"{key} at the top level")
    guess = homes[0] if homes else nearest(key, schema["properties"])
    if ":" in key:
        guess = key.replace(":", ": ", 1)
    choices = f"The keys here are {listed(schema['properties'], most=12)}."
    return Problem(
        place,
        f"{shortened(key, 60)!r} is not a key of {where}.",
        f"Did you mean {guess}? {choices}" if guess else choices,
    )
