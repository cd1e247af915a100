"""From a file, a shipped name or a manifest, with `--set` overrides, to a valid recipe."""

import copy
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from vlmconvert.core import textfiles
from vlmconvert.core.errors import UsageError, did_you_mean
from vlmconvert.core.hub_names import parse_hub_name
from vlmconvert.core.paths import exists, refuse_link_loop, user_path
from vlmconvert.families import Values
from vlmconvert.kinds import Device
from vlmconvert.modeldir.files import MANIFEST
from vlmconvert.modeldir.manifest import read_manifest
from vlmconvert.recipes import SHIPPED, shipped_recipes

from . import syntax
from .matrix import variants_of, with_labels
from .model import Recipe, typed_recipe
from .problems import Place, Problem, RecipeError, refusal
from .schema import recipe_schema, schema_problems, typed
from .syntax import Node

Overrides = Mapping[str, object] | Iterable[str]
MAX_BYTES = 1 << 20


def load_recipe(recipe: str | Path, overrides: Overrides = ()) -> Recipe:
    first, *others = load_variants(recipe, overrides)
    if others:
        message = f"{recipe} has a matrix of {len(others) + 1} variants, and one model is needed here."
        raise UsageError(message, "Name one variant's vlmconvert.json. From Python, build them with build_all.")
    return first


def load_variants(recipe: str | Path, overrides: Overrides = ()) -> list[Recipe]:
    """One for each combination of the recipe's matrix."""
    if isinstance(overrides, Mapping):
        overrides = [f"{key}={json.dumps(value, default=str)}" for key, value in overrides.items()]
    if isinstance(overrides, str):
        overrides = [overrides]
    file = _find(recipe)
    origin = Place(file.name if file.parent == SHIPPED else str(file), folder=file.absolute().parent)
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"The recipe {file} cannot be read: {error.strerror}.") from error
    if len(data) > MAX_BYTES:
        raise refusal(origin, "The file is larger than 1 MiB, the limit for a recipe.", "Is it a recipe?")
    text = _decoded(data, origin)
    if file.name == MANIFEST or (text.lstrip().startswith("{") and '"format_version"' in text):
        return [_from_manifest(file, origin, overrides)]
    tree, problems = syntax.parse(text, origin)
    return _expanded(file, tree, list(overrides), problems)


def _expanded(file: Path, tree: Node, overrides: list[str], problems: list[Problem]) -> list[Recipe]:
    """An override wins in every variant. That of an axis also narrows the matrix."""
    matrix = tree.value.get("matrix") if isinstance(tree.value, dict) else None
    later = []
    axes = matrix.value if matrix and isinstance(matrix.value, dict) else {}
    narrowed = set()
    for override in overrides:
        key = syntax.key_name(override.partition("=")[0])
        narrowed |= {key.removeprefix("matrix.")} & axes.keys()
        if key == "matrix" or key.startswith("matrix."):
            axis = key.removeprefix("matrix.")
            is_named = isinstance(getattr(axes.get(axis.partition(".")[0]), "value", None), dict)
            tree = _overridden(tree, override, problems, None if key == "matrix" or is_named else ["matrix", axis])
        elif key in axes and not isinstance(axes[key].value, dict):
            tree = _overridden(tree, override, problems, ["matrix", key])
            if not (override.partition("=")[2].strip().startswith(("[", "{"))):
                later.append(override)
        else:
            later.append(override)
    recipes = []
    for variant in variants_of(tree, narrowed):
        name = "-".join([file.stem, *variant.labels.values()])
        try:
            recipes.append(_checked(name, file, variant.tree, later, variant.labels))
        except RecipeError as error:
            problems += error.problems
    if problems:
        raise RecipeError(problems)
    return recipes


def recipe_from(data: dict[str, Any], name: str) -> Recipe:
    return _checked(name, None, syntax.tree_of(data, Place(name)), ())


def _find(recipe: str | Path) -> Path:
    path = user_path(recipe)
    refuse_link_loop(path)
    shipped = shipped_recipes()
    is_folder = exists(path) and path.is_dir()
    if exists(path) and not is_folder:
        return path
    name = str(recipe).lower().removesuffix(".yaml")
    if name in shipped:
        return shipped[name]
    if is_folder and (path / MANIFEST).is_file():
        return path / MANIFEST
    if is_folder or (parse_hub_name(str(recipe)) and path.suffix not in (".yaml", ".yml", ".json")):
        raise UsageError(f"{recipe} is not a recipe file.", f"If it is a model, write one: `vlmconvert init {recipe}`.")
    fix = did_you_mean(name, shipped) or "Check the path."
    raise UsageError(f"{recipe} is neither a file nor a shipped recipe.", f"{fix} `vlmconvert recipes` lists those.")


def _decoded(data: bytes, origin: Place) -> str:
    """A legacy code page does no harm in a comment. In a value it cannot be guessed, and is refused."""
    text = textfiles.decode(data, "replace")
    for number, line in enumerate(text.split("\n"), 1):
        column = f" {line}".partition(" #")[0].find("\ufffd")
        if column > 0:
            place = Place(origin.origin, number, column)
            raise refusal(place, "This character is not UTF-8.", "Save the file as UTF-8.")
    return text


def _from_manifest(file: Path, origin: Place, overrides: Iterable[str]) -> Recipe:
    try:
        manifest = read_manifest(file)
    except ValueError as error:
        raise refusal(origin, f"The manifest {error}.") from error
    if not manifest.recipe.get("version"):
        raise refusal(origin, "This directory was not built from a recipe.", "Write one with `vlmconvert init`.")
    overrides = list(overrides)
    given = {syntax.key_name(override.partition("=")[0]) for override in overrides}
    unnamed = [key for key in manifest.local_keys if key not in given]
    if unnamed:
        message = "{} was a local path, which a manifest does not hold."
        raise RecipeError(Problem(origin, message.format(key), f"Name it again: --set {key}=PATH") for key in unnamed)
    return _checked(file.absolute().parent.name, file, syntax.tree_of(manifest.recipe, origin), overrides)


def _checked(
    name: str, file: Path | None, tree: Node, overrides: Iterable[str], labels: dict[str, str] | None = None
) -> Recipe:
    problems: list[Problem] = []
    if tree.value is None:
        tree = Node({}, tree.place)
    for override in overrides:
        tree = _overridden(tree, override, problems)
    data = typed(tree, recipe_schema())
    if isinstance(data, dict) and isinstance(repo := Values("", data).get("publish.repo"), str):
        data["publish"]["repo"] = with_labels(repo, labels or {})
    if problems := [*problems, *schema_problems(data, tree)]:
        raise RecipeError(problems)
    if data.get("target", {}).get("npu"):
        data["target"].setdefault("device", Device.NPU.value)
    return typed_recipe(name, file, in_schema_order(data), tree, is_variant=bool(labels))


def _overridden(tree: Node, override: str, problems: list[Problem], names: list[str] | None = None) -> Node:
    key, equals, text = override.partition("=")
    place = Place(f"--set {key}", folder=Path.cwd())
    names = names or [syntax.key_name(name) for name in key.split(".")]
    if not equals or not all(names) or len(names) > syntax.DEEPEST:
        problems.append(
            Problem(place, "An override is KEY=VALUE.", "For example: --set submodels.language.weights=int8")
        )
        return tree
    # Only lists, mappings and quotes go through YAML, so that a path keeps its backslashes and its #.
    is_yaml = text.strip().startswith(("[", "{", "'", '"')) and not exists(text)
    value, duplicates = syntax.parse(text, place, keep_positions=False) if is_yaml else (syntax.scalar(text, place), [])
    problems += duplicates

    def changed(node: Node | None, names: list[str]) -> Node:
        if not names:
            return value
        # A copy, since an alias may share the node with another key.
        node = copy.copy(node) if node and isinstance(node.value, dict) else Node({}, place)
        children = node.value if isinstance(node.value, dict) else {}
        node.value = {**children, names[0]: changed(children.get(names[0]), names[1:])}
        node.key_places = {names[0]: place, **node.key_places} if names[1:] else {**node.key_places, names[0]: place}
        return node

    return changed(tree, names)


def in_schema_order(data: dict[str, Any]) -> dict[str, Any]:
    return _with_defaults(data, recipe_schema())


def _with_defaults(data: dict[str, Any], schema: dict[str, Any]) -> dict[str, Any]:
    filled = {}
    for key, inner in schema.get("properties", {}).items():
        if inner.get("type") == "object" and (section := _with_defaults(data.get(key, {}), inner)):
            filled[key] = section
        elif key in data or "default" in inner:
            filled[key] = data.get(key, inner.get("default"))
    return filled | {key: value for key, value in data.items() if key not in filled}
