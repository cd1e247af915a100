"""The README, and the commands that it shows."""

import re

from tests.support.store import ROOT

README = (ROOT / "README.md").read_text("utf-8")
FIRST_EXAMPLE = re.findall(r"(?m)^\$ vlmconvert (.*)\n((?:[^$`].*\n)*)", README.partition("## Install")[0])
"""Each command with what it prints."""
