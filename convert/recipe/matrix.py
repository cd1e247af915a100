"""Turn a recipe with a `matrix` into one tree for each combination. Every value keeps its line and column."""

import itertools
import math
import re
from collections.abc import Container, Iterable
from dataclasses import dataclass, replace

from vlmconvert.core.errors import did_you_mean
from vlmconvert.core.wording import listed, shortened

from .problems import Place, refusal
from .syntax import DEEPEST, Node, key_name

MOST_VARIANTS = 256
_AXIS = "Give a list of values under a dotted key, or named sets of settings. docs/collections.md has an example."


@dataclass(frozen=True)
class Variant:
    labels: dict[str, str]
    """By axis."""
    tree: Node


def _under(names: list[str], value: Node, place: Place) -> Node:
    for name in reversed(names):
        value = Node({name: value}, place, {name: place})
    return value


def _merged(base: Node | None, changes: Node) -> Node:
    """Keys of `changes` may be dotted. Nothing is changed in place, since variants share their nodes."""
    if not isinstance(changes.value, dict):
        return changes
    values: dict[str, Node] = {}
    places: dict[str, Place] = {}
    if base and isinstance(base.value, dict):
        values |= base.value
        places |= base.key_places
    for key, value in changes.value.items():
        first, *rest = key.split(".", DEEPEST)
        values[first] = _merged(values.get(first), _under(rest, value, changes.key_places[key]))
        places[first] = changes.key_places[key]
    return Node(values, changes.place, places)


def _label(text: str) -> str:
    """Fit for a folder on every system, and for a repository."""
    last = re.split(r"[\\/]", text.strip().rstrip("\\/"))[-1].lower()
    return (
        "cw"
        if last == "-1"
        else re.sub(r"[^a-z0-9]+", lambda gap: "." if gap[0] == "." else "-", last).strip("-.")[:60]
    )


def _options(axis: str, node: Node, place: Place) -> dict[str, Node]:
    """What each label changes."""
    if isinstance(node.value, dict):
        empty = Node({}, place)
        named = [(name, node.key_places[name], empty if one.value is None else one) for name, one in node.value.items()]
    else:
        items = node.value if isinstance(node.value, list) else [node]
        if not all(isinstance(item.value, str) for item in items):
            raise refusal(place, f"Each value of the axis {shortened(axis)} must be one word or number.", _AXIS)
        named = [(str(item.value), item.place, Node({axis: item}, place, {axis: place})) for item in items]
    options: dict[str, Node] = {}
    for name, where, changes in named:
        if not isinstance(changes.value, dict):
            raise refusal(where, f"{shortened(name)} must hold settings, such as submodels.language.weights.", _AXIS)
        if not _label(name) or _label(name) in options:
            message = f"{shortened(name)!r} does not give its variant a name of its own."
            raise refusal(where, message, "Use named sets of settings, with names in letters and digits.")
        options[_label(name)] = changes
    if not options:
        raise refusal(place, f"The axis {shortened(axis)} is empty.", _AXIS)
    return options


def _exclusions(
    node: Node | None, axes: dict[str, dict[str, Node]], narrowed: Container[str]
) -> Iterable[dict[str, str]]:
    if node is None:
        return
    entries = node.value if isinstance(node.value, list) else [node]
    for entry in entries:
        if not isinstance(entry.value, dict) or not entry.value:
            raise refusal(
                entry.place, "Each entry of exclude names values of some axes.", "For example: {format: int4}"
            )
        for axis, value in entry.value.items():
            word = _label(str(value.value)) if axis in axes else axis
            choices = axes.get(axis, axes)
            if word not in choices and axis not in narrowed:
                fix = did_you_mean(word, choices) or f"Choose {listed(choices, 'or')}."
                raise refusal(value.place, f"exclude names {shortened(word)!r}, which the matrix lacks.", fix)
        yield {axis: _label(str(value.value)) for axis, value in entry.value.items()}


def variants_of(tree: Node, narrowed: Container[str] = ()) -> list[Variant]:
    """Without a matrix, the one tree with no labels. A later axis wins over an earlier one.

    `narrowed` are the axes that an override has replaced, so that `exclude` may name values that they have lost.
    """
    if not isinstance(tree.value, dict) or "matrix" not in tree.value:
        return [Variant({}, tree)]
    matrix = tree.value["matrix"]
    place = tree.key_places["matrix"]
    common = replace(tree, value={key: value for key, value in tree.value.items() if key != "matrix"})
    if not isinstance(matrix.value, dict | None):
        raise refusal(place, "matrix must be a mapping of axes.", _AXIS)
    stated = {axis: node for axis, node in (matrix.value or {}).items() if node.value is not None}
    exclude = stated.pop("exclude", None)
    axes = {axis: _options(axis, node, matrix.key_places[axis]) for axis, node in stated.items()}
    if (count := math.prod(map(len, axes.values()))) > MOST_VARIANTS:
        raise refusal(
            place, f"The matrix has {count:,} variants, and the limit is {MOST_VARIANTS}.", "Split the recipe."
        )
    excluded = list(_exclusions(exclude, axes, narrowed))
    variants = []
    for labels in (dict(zip(axes, combination, strict=True)) for combination in itertools.product(*axes.values())):
        if not any(entry.items() <= labels.items() for entry in excluded):
            merged = common
            for axis, label in labels.items():
                merged = _merged(merged, axes[axis][label])
            variants.append(Variant(labels, merged))
    if not variants:
        raise refusal(place, "exclude leaves nothing of the matrix.", "Remove an entry.")
    return variants


def with_labels(text: str, labels: dict[str, str]) -> str:
    """`{axis}` stands for a variant's label. What names no axis stays, for the schema to refuse."""
    return re.sub(r"\{([^{}]+)\}", lambda match: labels.get(key_name(match[1]), match[0]), text)
