import os
import subprocess
import sys

from click.testing import CliRunner

from vlmconvert.cli import main

COMMAND = [sys.executable, "-P", "-m", "vlmconvert"]


def invoke(*arguments, input=None):
    """In this process."""
    return CliRunner().invoke(main, list(map(str, arguments)), input=input, catch_exceptions=False)


def spawn(*arguments, env=None, **options):
    """In a process of its own, for what depends on the environment or on imports."""
    environment = {**os.environ, **(env or {})}
    return subprocess.run([*COMMAND, *map(str, arguments)], env=environment, capture_output=True, text=True, **options)
