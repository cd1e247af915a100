"""Installed as users have it: in a new environment outside the checkout, with everything that it depends on."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.readme import FIRST_EXAMPLE
from tests.support.store import ROOT

UV = Path(sys.executable).with_name("uv")
OWN_NAMES = """
import importlib.metadata, json
names = importlib.metadata.packages_distributions()
print(json.dumps([name for name, owners in names.items() if "vlmconvert" in owners]))
"""


@pytest.mark.slow
@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="installs the last commit")
@pytest.mark.parametrize(("origin", "installer"), [("wheel", "pip"), ("git", "uv")])
def test_the_readmes_first_example_runs_and_the_one_name_is_installed(tmp_path, origin, installer):
    environment = {key: value for key, value in os.environ.items() if not key.startswith("PYTHON")}

    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]
        return done.stdout

    package, python = f"git+{ROOT.as_uri()}", tmp_path / "env" / "bin" / "python"
    if origin == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", package)
        (package,) = tmp_path.glob("*.whl")
    run(sys.executable, "-m", "venv", "env", *(["--without-pip"] if installer == "uv" else []))
    if installer == "uv":
        run(UV, "pip", "install", "--python", python, package)
    else:
        run(python, "-m", "pip", "install", "--no-compile", package)

    shutil.copytree(ROOT / "docs", tmp_path / "docs")

    printed = [run(python.with_name("vlmconvert"), *shlex.split(command)) for command, _ in FIRST_EXAMPLE]

    assert ("for genai on CPU" in printed[0], printed[1]) == (True, FIRST_EXAMPLE[1][1])
    assert json.loads(run(python, "-c", OWN_NAMES)) == ["vlmconvert"]
    shutil.rmtree(tmp_path / "env")
