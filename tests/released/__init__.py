"""What the releases 4f92f19 and fffd044 documented and stored.

The data files are a record. If a test fails against them, change the code and not the record. Each archive is a
directory that the release in its name built from one of the tests' small checkpoints.
"""

import json
from pathlib import Path

import yaml

RECORD = Path(__file__).parent
DOCUMENTED = yaml.safe_load((RECORD / "documented.yaml").read_text("utf-8"))


def released(name):
    return json.loads((RECORD / name).read_text("utf-8"))
