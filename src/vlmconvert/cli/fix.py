"""`vlmconvert fix`."""

from pathlib import Path
from typing import Any

import click

from vlmconvert.cli.display import Display
from vlmconvert.cli.shared import Command, force_option, say, target_options


@click.command(cls=Command)
@click.argument("directory", metavar="DIR")
@click.option("-o", "--output", type=Path, required=True, metavar="DIR", help="Where the fixed copy goes.")
@click.option(
    "--speed", is_flag=True, help="Also run the passes that make the vision encoder faster and smaller in memory."
)
@target_options
@force_option
def fix(directory: str, output: Path, **options: Any) -> int:
    """Apply the safe fixes to a copy of a directory, and validate the copy.

    It converts the tokenizer again, aligns the chat templates, adds a missing stop token, writes the flat
    preprocessor config, saves configs as UTF-8, and caps the image size to the prompt limit. Weights are not touched.

    \b
    Example:
      vlmconvert fix downloaded-model -o fixed-model --device npu
    """
    from vlmconvert.convert.fix import fix_directory
    from vlmconvert.validators.report.text import as_text

    with Display() as display:
        result = fix_directory(directory, output, progress=display, **options)
    nothing = "Nothing needed repair." if result.report.ok else "There was nothing to fix safely."
    still = [] if result.report.ok else [f"The copy in {output} still has errors. The fix for each is shown above."]
    notes = [f"note: {note}" for note in result.notes]
    say("\n".join([*(result.changes or [nothing]), *notes, as_text(result.report), *still]))
    return 0 if result.report.ok else 1
