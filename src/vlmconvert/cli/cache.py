"""`vlmconvert cache`."""

import shutil

import click

from vlmconvert.cli.shared import Command, choice, say
from vlmconvert.core.cache import cache_root
from vlmconvert.core.wording import byte_size, table

_OTHER_FOLDERS = ("toolchains", "logs", "compiled")


@click.command(cls=Command)
@click.argument("action", type=choice("list", "clear"), default="list")
def cache(action: str) -> None:
    """List or clear the cache of graphs, toolchains and logs. Downloaded models are in the Hub's own cache.

    \b
    Example:
      vlmconvert cache list
    """
    from vlmconvert.convert import graph_cache

    root = cache_root()
    rows = [(entry.key, entry.size, entry.label) for entry in graph_cache.entries()]
    for folder in (*sorted(root.glob("toolchains/*/")), *root.glob("logs/")):
        rows.append((folder.name, sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()), ""))
    total = byte_size(sum(size for _, size, _ in rows))
    if action == "list":
        say("\n".join([*table([(name, byte_size(size), label) for name, size, label in rows]), f"{total} in {root}"]))
        return
    # Only our own folders: VLMCONVERT_CACHE may name one that holds other things.
    for name in (graph_cache.FOLDER, *_OTHER_FOLDERS):
        shutil.rmtree(root / name, ignore_errors=True)
    say(f"Removed {total} from {root}")
