"""YAML or JSON text to a tree of untyped scalars that know their place.

Scalars stay text until the schema says what they are, so a revision `0123456` keeps its zero.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import yaml

from vlmconvert.core.textfiles import TYPOGRAPHY

from .problems import Place, Problem, RecipeError, refusal

MOST_NODES = 5000
DEEPEST = 16


@dataclass
class Node:
    value: "str | list[Node] | dict[str, Node] | None"
    place: Place
    key_places: dict[str, Place] = field(default_factory=dict)
    size: int = 1
    """Nodes at and below this one, with aliases expanded."""


def scalar(text: str, place: Place, *, plain: bool = True) -> Node:
    return Node(None if plain and text.strip().lower() in ("", "~", "null") else text, place)


def key_name(text: str) -> str:
    return text.strip().lower().replace("-", "_")


def tree_of(data: Any, place: Place) -> Node:
    """For data that has no lines and columns of its own."""
    return parse(json.dumps(data), place, keep_positions=False)[0]


def parse(text: str, origin: Place, *, keep_positions: bool = True) -> tuple[Node, list[Problem]]:
    """The tree and its duplicate keys. Raises RecipeError where no tree can be had."""
    text = text.translate(TYPOGRAPHY)
    if text.lstrip().startswith("{"):  # JSON may be indented with tabs
        text = text.replace("\t", " ")
    builder = _Builder(text, origin, keep_positions)
    try:
        return builder.document(), builder.problems
    except yaml.reader.ReaderError as error:
        before = text[: error.position]
        place = replace(origin, line=before.count("\n") + 1, column=len(before.rpartition("\n")[2]) + 1)
        raise refusal(place, "This is a control character.", "Is this file a recipe?") from error
    except yaml.MarkedYAMLError as error:
        raise RecipeError([_syntax_problem(error, text, builder)]) from error


def _syntax_problem(error: yaml.MarkedYAMLError, text: str, builder: "_Builder") -> Problem:
    mark = error.problem_mark or error.context_mark
    place = builder.place(mark)
    problem = error.problem or "the syntax is wrong"
    line = text.split("\n")[mark.line] if mark and mark.line <= text.count("\n") else ""
    if "\t" in line and ("'\\t'" in problem or re.match(r" *\t", line)):
        return Problem(place, "YAML does not allow a tab here.", "Use spaces.")
    if line.startswith("```"):
        return Problem(
            place, "This line is a Markdown code fence.", "Delete it, and the matching line at the other end."
        )
    if "escape" in problem:
        return Problem(place, "A backslash between double quotes starts an escape.", "Put the path in single quotes.")
    if "alias" in (error.context or ""):
        return Problem(place, "A value that starts with * is read as an alias.", "Put it in quotes.")
    began = (
        f" ({error.context} from line {error.context_mark.line + 1})" if error.context and error.context_mark else ""
    )
    return Problem(place, f"This is not valid YAML: {problem}{began}.", "Check the indentation, quotes and colons.")


class _Builder:
    def __init__(self, text: str, origin: Place, keep_positions: bool) -> None:
        self.events: Iterator[Any] = yaml.parse(text, yaml.SafeLoader)
        self.origin = origin
        self.keep_positions = keep_positions
        self.anchors: dict[str, Node] = {}
        self.problems: list[Problem] = []
        self.count = 0

    def place(self, mark: Any) -> Place:
        return (
            replace(self.origin, line=mark.line + 1, column=mark.column + 1)
            if mark and self.keep_positions
            else self.origin
        )

    def refuse(self, event: Any, message: str, fix: str) -> NoReturn:
        raise RecipeError([*self.problems, Problem(self.place(event.start_mark), message, fix)])

    def document(self) -> Node:
        root = Node(None, self.origin)
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                node = self.node(next(self.events), 0)
                if root.value is not None and node.value is not None:
                    self.refuse(event, "A second document starts here.", "Keep one recipe in a file.")
                root = root if node.value is None else node
        return root

    def node(self, event: Any, depth: int) -> Node:
        before = self.count
        place = self.place(event.start_mark)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                self.refuse(
                    event, f"The alias *{event.anchor} has no anchor before it.", "If it is text, put it in quotes."
                )
            self.spend(event, self.anchors[event.anchor].size)
            return self.anchors[event.anchor]
        self.spend(event, 1)
        if depth > DEEPEST:
            self.refuse(event, f"The nesting is more than {DEEPEST} deep.", "No recipe needs more than four levels.")
        if event.tag not in (None, "!") and not re.fullmatch(
            r"tag:yaml.org,2002:(str|int|float|bool|map|seq)", event.tag
        ):
            self.refuse(event, "A recipe takes no YAML tags.", "Write the value without the tag.")
        if isinstance(event, yaml.ScalarEvent):
            # JSON writes a character beyond the first plane as two escapes.
            text = event.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            node = scalar(text, place, plain=not event.style)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = Node([self.node(item, depth + 1) for item in self.until(yaml.SequenceEndEvent)], place)
        else:
            node = self.mapping(place, depth)
        node.size = self.count - before
        if event.anchor:
            self.anchors[event.anchor] = node
        return node

    def spend(self, event: Any, nodes: int) -> None:
        self.count += nodes
        if self.count > MOST_NODES:
            self.refuse(
                event, f"With its aliases expanded, the recipe has more than {MOST_NODES:,} values.", "Shorten it."
            )

    def until(self, end: type) -> Iterator[Any]:
        while not isinstance(event := next(self.events), end):
            yield event

    def mapping(self, place: Place, depth: int) -> Node:
        values: dict[str, Node] = {}
        places: dict[str, Place] = {}
        merged: list[Node] = []
        for event in self.until(yaml.MappingEndEvent):
            key = self.node(event, depth + 1)
            value = self.node(next(self.events), depth + 1)
            if not isinstance(key.value, str):
                self.refuse(event, "A key must be a word.", "Check the braces and colons.")
            name = key_name(key.value)
            if name == "<<":
                merged += value.value if isinstance(value.value, list) else [value]
            elif name in values:
                first = f" It first appears in line {places[name].line}." if places[name].line else ""
                self.problems.append(
                    Problem(key.place, f"The key {name!r} is a duplicate.{first}", "Keep one of them.")
                )
            else:
                values[name] = value
                places[name] = key.place
        for other in merged:
            if isinstance(other.value, dict):
                values = other.value | values
                places = other.key_places | places
            else:
                self.problems.append(Problem(other.place, "Only a mapping can be merged with <<."))
        return Node(values, place, places)
