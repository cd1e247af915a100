"""What import-linter cannot hold: that a family's knowledge stays in its file."""

import ast

from tests.support.sources import source_trees
from vlmconvert.families import all_families, family_of


def strings_outside_families():
    for path, tree in source_trees():
        if "families" not in path.parts:
            for node in ast.walk(tree):
                if isinstance(node, ast.Constant) and isinstance(node.value, str):
                    yield f"{path}:{node.lineno}", node.value


def test_no_code_outside_a_family_names_it_or_a_submodel_of_its_own():
    submodels = [{submodel.name for submodel in family.submodels} for family in all_families().values()]
    common = {submodel.name for submodel in family_of("llava").submodels}
    names = set(all_families()) | (set.union(*submodels) - common)

    named = [(place, text) for place, text in strings_outside_families() if text in names]

    # One of OVMS's parsers has the name of a family.
    assert [(place, text) for place, text in named if "ovms_options.py" not in place] == []


def test_a_derived_family_inherits_the_encoder_and_the_wiring():
    parent = family_of("minicpmv")

    derived = family_of("minicpmo")

    assert derived.imaging.encoder
    assert (derived.imaging, derived.submodels) == (parent.imaging, parent.submodels)
