"""`vlmconvert evaluate`."""

import json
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


@click.command(cls=Command)
@click.argument("directories", metavar="DIR...", nargs=-1, required=True)
@click.option("--probes", required=True, metavar="SAMPLES", help="A file of samples, a folder, or a data set's Hub id.")
@click.option("--limit", type=int, metavar="N", help="Take a seeded sample of so many.")
@image_root_option
@click.option("--prompt", metavar="TEXT", help="One prompt for all samples.")
@json_schema_option
@click.option(
    "--metric",
    metavar="NAME",
    help="contains (the default), exact, anls, number, cer, wer, choice, json or FILE.py:FUNCTION.",
)
@click.option("--tolerance", metavar="AMOUNT", help="For the metric number, such as 0.01 or 5%. Default: 0.")
@click.option("--against", metavar="SOURCE", help="Score this model too, as the baseline: a Hub id, folder or recipe.")
@click.option("--min-score", type=float, metavar="X", help="Fail below this score, from 0 to 1.")
@click.option("--baseline", metavar="FILE", help="The JSON of an earlier evaluation, on the same samples.")
@click.option(
    "--max-drop", type=float, metavar="X", help="Fail so far below --baseline or --against. Default: 0 for the first."
)
@click.option("--model", metavar="NAME", help="For a server's address in place of DIR: its name for the model.")
@click.option("--device", type=DEVICE, help="Default: each manifest's, or cpu.")
@click.option("--runtime", type=LOCAL_RUNTIME, help="Default: the one that suits each directory.")
@click.option("--static", is_flag=True, help="Run the static graphs.")
@click.option(
    "--max-new-tokens", type=int, metavar="N", help="Default: enough for the accepted answers, and at least 64."
)
@click.option("--page", metavar="FILE", help="Also write an HTML page, with the wrong answers beside their images.")
@click.option("--force", is_flag=True, help="With --page, replace a page that you made or edited.")
@format_option("json", "csv")
@click.option("--per-sample", is_flag=True, help="With --format csv, a row for each sample.")
@trust_option
def evaluate(directories: tuple[str, ...], form: str, per_sample: bool, **options: Any) -> int:
    """Score and time model directories on your own samples, whichever tool made them.

    Without answers in the samples, it still times the models and compares their answers. A run that was interrupted
    goes on when you repeat the command.

    \b
    Example:
      vlmconvert evaluate my-int8 my-int4 --probes receipts.csv --against my-finetune --page receipts.html
      vlmconvert evaluate http://127.0.0.1:8000/v3 --model reader --probes val.jsonl --metric cer --min-score 0.98
    """
    from vlmconvert.api.evaluate import evaluate as evaluate_directories
    from vlmconvert.evaluation.result_text import as_csv, as_text

    if per_sample and form != "csv":
        raise click.UsageError("--per-sample is for --format csv.")
    with Display() as display:
        evaluation = evaluate_directories(directories, progress=display, **options)
    if form == "text":
        say(as_text(evaluation), wrap=True)
    elif form == "json":
        say(json.dumps(evaluation.to_dict(), indent=2))
    else:
        say(as_csv(evaluation, per_sample=per_sample))
        for note in evaluation.notes:
            say(f"note: {note}", err=True, wrap=True)
    for failure in evaluation.failures if form != "text" else ():
        say(f"FAILED: {failure}", err=True, wrap=True)
    return 0 if evaluation.ok else 1
