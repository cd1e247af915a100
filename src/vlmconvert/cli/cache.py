"""`vlmconvert cache`."""

import shutil

import click

from vlmconvert.cli.shared import Command, choice, say
from vlmconvert.core.cache import OWN_ENTRIES, cache_root
from vlmconvert.core.wording import byte_size, table


@click.command(cls=Command)
@click.argument("action", type=choice("list", "clear"), default="list")
def cache(action: str) -> None:
    """List or clear the cache of graphs, toolchains and logs. Downloaded models are in the Hub's own cache.

    \b
    Example:
      vlmconvert cache list
    """
    from vlmconvert.convert.cache import labels as read_labels

    root = cache_root()
    labels = read_labels()
    entries = sorted(
        path for name, patterns in OWN_ENTRIES.items() for pattern in patterns for path in (root / name).glob(pattern)
    )
    sizes = {
        entry: sum(path.stat().st_size for path in (entry, *entry.rglob("*")) if path.is_file()) for entry in entries
    }
    total = byte_size(sum(sizes.values()))
    if action == "list":
        rows = [
            (entry.name, byte_size(size), labels.get(entry.name, "")) for entry, size in sizes.items() if entry.is_dir()
        ]
        say("\n".join([*table(rows), f"{total} in {root}, logs included"]))
        return
    for entry in entries:
        if entry.is_dir():
            shutil.rmtree(entry, ignore_errors=True)
        else:
            entry.unlink()
    say(f"Removed {total} from {root}")
