"""`vlmconvert publish`."""

from typing import TYPE_CHECKING, Any

import click

from vlmconvert.cli.display import Display
from vlmconvert.cli.shared import DEVICE, RUNTIME, Command, say, trust_option
from vlmconvert.core.wording import byte_size, counted, listed, table

if TYPE_CHECKING:
    from vlmconvert.convert.publish.publishing import PublishResult


@click.command(cls=Command)
@click.argument("directory", metavar="DIR")
@click.argument("repo_id", required=False)
@click.option("--private", is_flag=True, help="Create the repository as private. An existing public one is refused.")
@click.option("--branch", default="main", metavar="NAME", help="The branch, created if it is missing. Default: main.")
@click.option("--tag", metavar="NAME", help="Tag the commit.")
@click.option("--create-pr", is_flag=True, help="Propose the commit as a pull request.")
@click.option(
    "--dry-run",
    is_flag=True,
    help="Check the model, and show the card and the files. Writes nothing, and works offline.",
)
@click.option("--base-model", metavar="HUB_ID", help="The source model on the Hub, if the directory does not name it.")
@click.option("--license", metavar="NAME", help="The Hub's id of the licence, such as mit. Default: the source's.")
@click.option("--license-name", metavar="NAME", help="The name of a custom licence, such as qwen-research.")
@click.option("--license-link", metavar="LINK", help="The licence's text: a URL, or a published file such as LICENSE.")
@click.option("--device", type=DEVICE, help="The device to check for. Default: the manifest's, or cpu.")
@click.option("--runtime", type=RUNTIME, help="Default: the manifest's, or one that supports the family.")
@trust_option
def publish(directory: str, repo_id: str | None, **options: Any) -> int:
    """Check a model directory, and put it on the Hugging Face Hub in one commit.

    REPO_ID is owner/name. The default is the recipe's publish.repo. Only the model's own files are sent, with a
    manifest and a card. Log in with `hf auth login`, or set HF_TOKEN.

    \b
    Example:
      vlmconvert publish my-model my-org/my-model-int4-ov --dry-run
    """
    from vlmconvert.convert.publish import publishing

    with Display() as display:
        result = publishing.publish(directory, repo_id, progress=display, **options)
    for warning in result.warnings:
        say(f"warning: {warning}", err=True)
    say("\n".join(_listing(result) if options["dry_run"] else _summary(result)))
    return 0


def _changes(result: "PublishResult") -> str:
    size = byte_size(sum(result.files[name] for name in result.uploaded))
    unchanged = len(result.files) - len(result.uploaded)
    sent = f"{counted(len(result.uploaded), 'file')} added or changed ({size})"
    return f"{sent}, {unchanged} unchanged, {len(result.deleted)} deleted"


def _licences(result: "PublishResult") -> str:
    return f"Licence files: {', '.join(result.licence_files) or 'none'}"


def _listing(result: "PublishResult") -> list[str]:
    rows = [
        *(
            ("upload" if name in result.uploaded else "unchanged", name, byte_size(size))
            for name, size in result.files.items()
        ),
        *(("delete", name, "") for name in result.deleted),
        *(("leave out", name, "") for name in result.left_out),
    ]
    changes = "the files were not compared with the Hub's" if result.offline else _changes(result)
    ending = f"Dry run for {result.url}: {changes}. Nothing was written."
    return [result.card, *table(rows), _licences(result), ending]


def _summary(result: "PublishResult") -> list[str]:
    lines = [f"Left out: {listed(result.left_out)}"] if result.left_out else []
    done = (
        f"Published: {_changes(result)}"
        if result.uploaded or result.deleted
        else "Nothing changed, so no commit was made"
    )
    return [
        *lines,
        _licences(result),
        f"{done}. The Hub's hashes match the local files.",
        result.url,
        f"Commit {result.commit}",
    ]
