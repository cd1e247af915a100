"""`vlmconvert inspect`."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from vlmconvert.cli.display import Display
from vlmconvert.cli.shared import Command, format_option, say
from vlmconvert.core.wording import byte_size, listed, table
from vlmconvert.kinds import Device, Runtime

if TYPE_CHECKING:
    from vlmconvert.api.inspect import Inspection, Limits


@click.command(cls=Command)
@click.argument("directory", metavar="DIR|HUB_ID")
@format_option("json")
def inspect(directory: str, form: str) -> None:
    """Say what a model directory is, and which runtimes and devices can run it.

    For a Hub model, only the small files are downloaded.

    \b
    Example:
      vlmconvert inspect my-model
    """
    from vlmconvert.api.inspect import inspect_directory

    with Display(lasting=False) as display:
        found = inspect_directory(directory, display)
    if form == "json":
        say(json.dumps(asdict(found), indent=2))
        return
    submodels = [(part.name, byte_size(part.size), part.format, "static" * part.static) for part in found.submodels]
    say("\n\n".join("\n".join(block) for block in (_facts(found), table(submodels), _runtimes(found))), wrap=True)


def _limits(limits: "Limits") -> str:
    names = {
        "context": limits.context_length,
        "prompt": limits.max_prompt_len,
        "room for the answer": limits.min_response_len,
    }
    return ", ".join(f"{name} {tokens:,} tokens" for name, tokens in names.items() if tokens)


def _facts(found: "Inspection") -> list[str]:
    limits = found.limits
    facts = {
        "directory": found.directory,
        "family": f"{found.model_type} ({found.family})",
        "source": found.source,
        "licence": ", ".join(filter(None, (found.license, *found.licence_files))),
        "exporter": found.exporter,
        "versions": ", ".join(f"{name} {version}" for name, version in found.versions.items()),
        "built for": found.built_for,
        "rotated": found.rotated and "yes, so its submodels and adapters do not mix with another export's",
        "limits": _limits(limits),
        "a phone's photo": limits.photo_size and f"is seen as {limits.photo_size}, in {limits.photo_tokens:,} tokens",
        "static graphs": ", ".join(found.static_graphs) or "none",
        "precompiled for": listed(found.precompiled),
    }
    return table([(name, value) for name, value in facts.items() if value])


def _runtimes(found: "Inspection") -> list[str]:
    messages = list(dict.fromkeys(entry.message for entry in found.runtimes if entry.message))
    cells = {}
    for entry in found.runtimes:
        mark = f" [{messages.index(entry.message) + 1}]" if entry.message else ""
        cells[entry.runtime, entry.device] = ("yes" if entry.ok else "no") + mark
    rows = [(runtime.value, *(cells[runtime, device] for device in Device)) for runtime in Runtime]
    return [
        *table([("can run it", *(device.plugin for device in Device)), *rows]),
        *(f"[{number}] {message}" for number, message in enumerate(messages, 1)),
        "That is read from its graphs and settings. `vlmconvert validate --run` checks the rest and loads it.",
    ]
