"""`vlmconvert usage`."""

from typing import Any

import click

from vlmconvert.cli.shared import DEVICE, RUNTIME, Command, choice, json_schema_option, say, shell_line
from vlmconvert.core.errors import UsageError
from vlmconvert.kinds import Runtime


@click.command(cls=Command)
@click.argument("directory", metavar="DIR")
@click.option("--device", type=DEVICE, help="Default: the manifest's, or cpu.")
@click.option("--runtime", type=RUNTIME, help="Default: the manifest's, or one that supports the family.")
@click.option("--max-prompt-len", type=int, metavar="N", help="For the NPU. Default: the manifest's, or 1024.")
@click.option("--language", type=choice("python", "cpp"), help="Default: python. cpp is for GenAI.")
@click.option("--static", is_flag=True, help="Run the static graphs with OpenVINO itself.")
@json_schema_option
def usage(directory: str, language: str | None, static: bool, json_schema: str | None, **target: Any) -> None:
    """Print a program that loads a directory and asks it a question, or the command that serves it and a request.

    \b
    Example:
      vlmconvert usage my-model --device gpu > ask.py
      vlmconvert usage my-model --language cpp > ask.cpp
    """
    from vlmconvert.api.run import refuse_faulty, settings_explained
    from vlmconvert.modeldir.directory import open_directory
    from vlmconvert.modeldir.files import OVMS_GRAPH
    from vlmconvert.modeldir.model import model_for
    from vlmconvert.modeldir.ovms import serve_command
    from vlmconvert.runtime.json_schema import read_schema, refuse_without_genai
    from vlmconvert.runtime.programs import writing
    from vlmconvert.validators.engine import examine
    from vlmconvert.validators.options import Options

    model = model_for(open_directory(directory), **target)
    refuse_faulty(model)
    schema = read_schema(json_schema)
    refuse_without_genai(schema, is_genai=model.target.genai and not static)
    name = model.directory.path.name
    with settings_explained(model):
        if language == "cpp":
            if static or not model.target.genai:
                fix = "Leave --static out, and pass --runtime genai." if model.family.genai_since else "Use Python."
                raise UsageError("The C++ program is for OpenVINO GenAI.", fix)
            text = writing.cpp_program(directory, model, schema)
        elif static or writing.drives_static_graphs(model):
            text = writing.static_program(directory, model)
        elif model.target.runtime != Runtime.OVMS:
            text = writing.python_program(directory, model, json_schema=schema)
        elif OVMS_GRAPH not in model.directory.sizes:
            raise UsageError(f"{directory} has no {OVMS_GRAPH}.", "Run `vlmconvert fix DIR -o NEW --runtime ovms`.")
        elif language:
            text = writing.request_program(name, model, schema)
        else:
            serve = shell_line(serve_command(str(model.directory.path), name))
            hint = "# Then ask it with this program, which `--language python` prints alone."
            text = f"{serve}\n\n{hint}\n{writing.request_program(name, model, schema)}"
    say(text, end="")
    for finding in examine(model, {"TOK011"}, Options()).findings:
        say(f"warning: This program loses markup. {finding.file}: {finding.message}\n  fix: {finding.fix}", err=True)
