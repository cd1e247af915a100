"""`vlmconvert cache`."""

import os
from pathlib import Path

import click

from vlmconvert.cli.shared import Command, choice, say
from vlmconvert.core.cache import cache_root, entries, remove_unused
from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.paths import refuse_link_loop, size_on_disk
from vlmconvert.core.wording import byte_size, counted, table


@click.command(cls=Command)
@click.argument("action", type=choice("list", "clear"), default="list")
def cache(action: str) -> None:
    """List or clear the cache of graphs, toolchains and logs. It does not hold downloaded models, which are in the
    Hub's own cache.

    \b
    Example:
      vlmconvert cache list
    """
    refuse_link_loop(cache_root())
    sizes = {entry: size_on_disk(entry) for entry in entries()}
    if action == "list":
        _list(sizes)
    else:
        _clear(sizes)


def _list(sizes: dict[Path, int]) -> None:
    from vlmconvert.core.cache_entries import label_of

    rows = [(entry.name, byte_size(size), label_of(entry)) for entry, size in sizes.items() if entry.is_dir()]
    say("\n".join([*table(rows), f"{byte_size(sum(sizes.values()))} in {cache_root()}, logs included"]))


def _clear(sizes: dict[Path, int]) -> None:
    unused = remove_unused(list(sizes))
    stuck = [entry for entry in unused if os.path.lexists(entry)]
    removed = sum(sizes[entry] for entry in unused) - sum(map(size_on_disk, stuck))
    say(f"Removed {byte_size(removed)} from {cache_root()}")
    if kept := [entry for entry in sizes.keys() - unused if entry.is_dir()]:
        say(f"Kept {counted(len(kept), 'folder')} that a running command uses.")
    if stuck:
        raise VlmconvertError(
            f"{counted(len(stuck), 'item')} of the cache could not be removed, such as {stuck[0]}.",
            "Check that the folder is not read-only, and that no program has its files open.",
        )
