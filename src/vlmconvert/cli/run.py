"""`vlmconvert run`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from vlmconvert.cli.display import Display
from vlmconvert.cli.shared import (
    DEVICE,
    LOCAL_RUNTIME,
    Command,
    format_option,
    image_root_option,
    json_schema_option,
    say,
    trust_option,
)
from vlmconvert.core.errors import UsageError
from vlmconvert.core.paths import user_path
from vlmconvert.runtime.defaults import BATCH_SIZE, MAX_NEW_TOKENS, PAGE_TOKENS


@click.command(cls=Command)
@click.argument("directory", metavar="DIR")
@click.option("--prompt", metavar="TEXT", help="The question; with --chat, the first one.")
@click.option("--image", "images", multiple=True, type=Path, metavar="FILE", help="An image. May be repeated.")
@click.option("--samples", type=Path, metavar="PATH", help="Many inputs: a file of samples, a folder, a PDF or a TIFF.")
@click.option("-o", "--output", type=Path, metavar="FILE", help="For --samples: the JSONL file that gets the answers.")
@click.option(
    "--batch-size",
    type=click.IntRange(1, 256),
    metavar="N",
    help=f"For --samples: the pages in work at once. Default: up to {BATCH_SIZE}, as memory allows.",
)
@image_root_option
@json_schema_option
@click.option("--chat", is_flag=True, help="Go on with questions from standard input, one on each line.")
@click.option("--system", metavar="TEXT", help="The system message.")
@click.option("--device", type=DEVICE, help="Default: the manifest's, or cpu.")
@click.option("--runtime", type=LOCAL_RUNTIME, help="Default: the one that suits the directory.")
@click.option("--max-prompt-len", type=int, metavar="N", help="Default: the manifest's, or 1024 on the NPU.")
@click.option("--static", is_flag=True, help="Run the static graphs, fitting each image to their shape.")
@click.option(
    "--max-new-tokens",
    type=click.IntRange(1),
    metavar="N",
    help=f"Default: {MAX_NEW_TOKENS}, or {PAGE_TOKENS} with --samples.",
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
    max_new_tokens: int | None,
    samples: Path | None,
    output: Path | None,
    batch_size: int | None,
    image_root: str | None,
    json_schema: str | None,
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
      vlmconvert run my-model --samples scans --prompt "Convert this page to docling." -o answers.jsonl
    """
    from vlmconvert.api.read_heap import read_heap
    from vlmconvert.api.run import checked_load, refuse_conversation, refuse_wrong_answers, settings_explained
    from vlmconvert.cli.dialogue import Dialogue
    from vlmconvert.modeldir.directory import open_directory
    from vlmconvert.modeldir.model import model_for
    from vlmconvert.runtime.json_schema import read_schema
    from vlmconvert.runtime.questions import attach
    from vlmconvert.samples.tables import Reading

    if samples and (chat or images or not output):
        raise click.UsageError("--samples needs -o, and goes with neither --image nor --chat.")
    if not samples and (output or image_root or batch_size):
        raise click.UsageError("-o, --batch-size and --image-root are for --samples.")
    if prompt is None and not (chat or samples):
        raise click.UsageError("Missing option '--prompt', '--samples' or '--chat'.")
    schema = read_schema(json_schema)
    attached = [attach(user_path(image)) for image in images]
    with Display() as display:
        model = model_for(open_directory(directory, with_weights=True, progress=display), **target)
        load = checked_load(
            model,
            static=static,
            trust_remote_code=trust_remote_code,
            system=system,
            json_schema=schema,
            progress=display,
        )
        refuse_wrong_answers(model)
        if chat or system:
            refuse_conversation(model, load)
        if chat and load.graphs:
            raise UsageError("The static graphs run only one turn.", "Leave --chat out, or use the dynamic graphs.")
        if samples and output:
            reading = Reading(
                with_answers=False, prompt=prompt, image_root=user_path(image_root) if image_root else None
            )
            tokens = max_new_tokens or PAGE_TOKENS
            with settings_explained(model):
                result = read_heap(
                    model, load, user_path(samples), user_path(output), reading, tokens, batch_size, display
                )
            display.close()
            say(json.dumps(asdict(result)) if form == "json" else result.summary(output))
            return 1 if result.errors else 0
        dialogue = Dialogue(
            model, load, display, max_new_tokens or MAX_NEW_TOKENS, is_chat=chat, as_json=form == "json"
        )
        with settings_explained(model):
            return dialogue.hold(prompt, attached)
