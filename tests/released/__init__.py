"""What commit 4f92f19 released, and the code that reads the same facts from the installed vlmconvert.

The data files are a record. If a test fails against them, change the code and not the record.
"""

import json
from pathlib import Path

RECORD = Path(__file__).parent


def released(name):
    return json.loads((RECORD / name).read_text("utf-8"))
