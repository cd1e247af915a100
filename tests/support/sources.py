"""The product's own Python files, parsed."""

import ast

from tests.support.store import ROOT


def source_trees():
    for folder in ("src", "convert", "validators"):
        for path in sorted((ROOT / folder).rglob("*.py")):
            if path.resolve().is_relative_to((ROOT / folder).resolve()):  # not again through the links in src/
                yield path.relative_to(ROOT), ast.parse(path.read_bytes())
