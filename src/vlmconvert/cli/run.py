"""`vlmconvert run`."""

from pathlib import Path

import click

from vlmconvert.cli.display import Display
from vlmconvert.cli.shared import DEVICE, Command, choice, say, trust_option
from vlmconvert.core.paths import user_path
from vlmconvert.kinds import Runtime


@click.command(cls=Command)
@click.argument("directory", metavar="DIR")
@click.option("--prompt", required=True, metavar="TEXT", help="The question.")
@click.option("--image", "images", multiple=True, type=Path, metavar="FILE", help="A picture. May be repeated.")
@click.option("--device", type=DEVICE, help="Default: the manifest's, or cpu.")
@click.option(
    "--runtime", type=choice(Runtime.GENAI, Runtime.OPTIMUM), help="Default: the one that suits the directory."
)
@click.option("--max-prompt-len", type=int, metavar="N", help="Default: the manifest's, or 1024 on the NPU.")
@click.option("--static", is_flag=True, help="Drive the static graphs, fitting each picture to their shape.")
@click.option("--max-new-tokens", type=click.IntRange(1), default=256, metavar="N", help="Default: 256.")
@trust_option
def run(
    directory: str,
    prompt: str,
    images: tuple[Path, ...],
    device: str | None,
    runtime: str | None,
    max_prompt_len: int | None,
    static: bool,
    max_new_tokens: int,
    trust_remote_code: bool,
) -> None:
    """Ask a model directory a question, and stream its greedy answer.

    \b
    Example:
      vlmconvert run my-model --image photo.jpg --prompt "What is in the picture?"
    """
    from vlmconvert.api.run import ask
    from vlmconvert.modeldir.directory import open_directory
    from vlmconvert.modeldir.model import model_for

    with Display() as display:
        started = False

        def show(text: str) -> None:
            nonlocal started
            if text := text if started else text.lstrip():
                display.close()
                say(text, end="")
                started = True

        model = model_for(
            open_directory(directory, with_weights=True, progress=display),
            device=device,
            runtime=runtime,
            max_prompt_len=max_prompt_len,
        )
        answer = ask(
            model,
            prompt,
            [user_path(image) for image in images],
            max_new_tokens,
            show,
            static=static,
            trust_remote_code=trust_remote_code,
            progress=display,
        )
    say("")
    say(answer.summary, err=True)
