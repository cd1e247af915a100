"""`vlmconvert run`."""

from pathlib import Path
from typing import Any

import click

from vlmconvert.cli.display import Display
from vlmconvert.cli.shared import DEVICE, LOCAL_RUNTIME, Command, format_option, trust_option
from vlmconvert.core.errors import UsageError
from vlmconvert.core.paths import user_path
from vlmconvert.runtime.defaults import MAX_NEW_TOKENS


@click.command(cls=Command)
@click.argument("directory", metavar="DIR")
@click.option("--prompt", metavar="TEXT", help="The question; with --chat, the first one.")
@click.option("--image", "images", multiple=True, type=Path, metavar="FILE", help="An image. May be repeated.")
@click.option("--chat", is_flag=True, help="Go on with questions from standard input, one on each line.")
@click.option("--system", metavar="TEXT", help="The system message.")
@click.option("--device", type=DEVICE, help="Default: the manifest's, or cpu.")
@click.option("--runtime", type=LOCAL_RUNTIME, help="Default: the one that suits the directory.")
@click.option("--max-prompt-len", type=int, metavar="N", help="Default: the manifest's, or 1024 on the NPU.")
@click.option("--static", is_flag=True, help="Run the static graphs, fitting each image to their shape.")
@click.option(
    "--max-new-tokens", type=click.IntRange(1), default=MAX_NEW_TOKENS, metavar="N", help=f"Default: {MAX_NEW_TOKENS}."
)
@format_option("json")
@trust_option
def run(
    directory: str,
    prompt: str | None,
    images: tuple[Path, ...],
    chat: bool,
    system: str | None,
    static: bool,
    max_new_tokens: int,
    form: str,
    trust_remote_code: bool,
    **target: Any,
) -> int:
    """Ask a model directory a question, and stream its greedy answer.

    In a chat, `/image FILE` adds an image to the next question, `/new` starts again, and `/quit` ends.

    \b
    Example:
      vlmconvert run my-model --image photo.jpg --prompt "What is in the image?"
      vlmconvert run my-model --chat --system "Answer in one sentence."
    """
    from vlmconvert.api.run import checked_load, refuse_conversation, refuse_wrong_answers, settings_explained
    from vlmconvert.cli.dialogue import Dialogue
    from vlmconvert.modeldir.directory import open_directory
    from vlmconvert.modeldir.model import model_for
    from vlmconvert.runtime.questions import attach

    if prompt is None and not chat:
        raise click.UsageError("Missing option '--prompt', or '--chat'.")
    attached = [attach(user_path(image)) for image in images]
    with Display() as display:
        model = model_for(open_directory(directory, with_weights=True, progress=display), **target)
        load = checked_load(model, static=static, trust_remote_code=trust_remote_code, system=system, progress=display)
        refuse_wrong_answers(model)
        if chat or system:
            refuse_conversation(model, load)
        if chat and load.graphs:
            raise UsageError("The static graphs run only one turn.", "Leave --chat out, or use the dynamic graphs.")
        dialogue = Dialogue(model, load, display, max_new_tokens, is_chat=chat, as_json=form == "json")
        with settings_explained(model):
            return dialogue.hold(prompt, attached)
