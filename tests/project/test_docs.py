import re
import runpy
import shlex

import click
import pytest

from tests.support.store import ROOT
from vlmconvert.cli import main
from vlmconvert.convert.recipe.reading import load_variants
from vlmconvert.validators.rules import GROUPS, RULES

GENERATOR = runpy.run_path(str(ROOT / "docs" / "generate.py"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", GENERATOR["PARTS"])
def test_generated_pages_are_current(page):
    assert (ROOT / "docs" / page).read_text("utf-8") == GENERATOR["current"](page), "run `make docs`"


def test_every_rule_is_in_the_catalogue_once():
    assert {rule.group for rule in RULES} == set(GROUPS)
    assert len({rule.code for rule in RULES}) == len({rule.name for rule in RULES}) == len(RULES)


def leads_somewhere(page, link):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    if not anchor:
        return target.exists()
    headings = re.findall(r"(?m)^#+ (.+)$", target.read_text("utf-8"))
    return anchor in {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_and_recipes_parse(page, tmp_path):
    text = page.read_text("utf-8")

    prose = re.sub(r"(?s)```.*?```", "", text)
    assert [link for link in re.findall(r"\]\((?!http)([^)]+)", prose) if not leads_somewhere(page, link)] == []
    for line in re.findall(r"(?m)^(?:\$ )?vlmconvert ([a-z]+ .*)$", "".join(re.findall(r"(?s)```console.*?```", text))):
        name, *arguments = shlex.split(line.partition(" > ")[0], comments=True)
        main.commands[name].make_context(name, arguments, click.Context(main))
    for recipe in re.findall(r"(?s)```yaml\n(.*?)```", text):
        (tmp_path / "recipe.yaml").write_text(recipe)
        assert all(variant.source.model.text for variant in load_variants(tmp_path / "recipe.yaml"))
