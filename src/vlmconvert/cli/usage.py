"""`vlmconvert usage`."""

from typing import Any

import click

from vlmconvert.cli.shared import DEVICE, RUNTIME, Command, say, shell_line
from vlmconvert.core.errors import UsageError
from vlmconvert.kinds import Runtime


@click.command(cls=Command)
@click.argument("directory", metavar="DIR")
@click.option("--device", type=DEVICE, help="Default: the manifest's, or cpu.")
@click.option("--runtime", type=RUNTIME, help="Default: the manifest's, or one that supports the family.")
@click.option("--max-prompt-len", type=int, metavar="N", help="For the NPU. Default: the manifest's, or 1024.")
def usage(directory: str, **target: Any) -> None:
    """Print code that loads a directory with safe properties, or the command that serves it.

    \b
    Example:
      vlmconvert usage my-model --device gpu > ask.py
    """
    from vlmconvert.api.run import refuse_faulty
    from vlmconvert.modeldir.directory import open_directory
    from vlmconvert.modeldir.files import OVMS_GRAPH
    from vlmconvert.modeldir.model import model_for
    from vlmconvert.modeldir.ovms import serve_command
    from vlmconvert.modeldir.usage import usage_code

    model = model_for(open_directory(directory), **target)
    refuse_faulty(model)
    if model.target.runtime != Runtime.OVMS:
        say(usage_code(directory, model), end="")
    elif OVMS_GRAPH in model.directory.sizes:
        say(shell_line(serve_command(str(model.directory.path), model.directory.path.name)))
    else:
        raise UsageError(f"{directory} has no {OVMS_GRAPH}.", "Run `vlmconvert fix DIR -o NEW --runtime ovms`.")
