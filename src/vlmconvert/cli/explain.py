"""`vlmconvert explain`."""

import re
import sys
from pathlib import Path

import click

from vlmconvert.cli.shared import Command, say
from vlmconvert.core.errors import UsageError, did_you_mean
from vlmconvert.core.paths import exists
from vlmconvert.core.textfiles import decode

MAX_LOG_BYTES = 16 << 20


@click.command(cls=Command)
@click.argument("subject", metavar="RULE|LOGFILE|-", required=False)
@click.option("--list", "list_all", is_flag=True, help="List the rules.")
def explain(subject: str | None, list_all: bool) -> int:
    """Explain a rule, or the runtime error in a log.

    A log is a file, - for standard input, or the message itself in quotes. The status is 1 if no error in it is known.

    \b
    Example:
      vlmconvert explain PROMPT008
      python app.py 2>&1 | vlmconvert explain -
    """
    from vlmconvert.validators.explain import explain_log, explain_rule, explain_unknown, find_rule, list_rules
    from vlmconvert.validators.rules import RULE_WORDS

    if list_all or subject is None:
        say(list_rules())
        return 0
    if rule := find_rule(subject):
        say(explain_rule(rule))
        return 0
    is_log = subject == "-" or exists(subject)
    log = _read_log(subject) if is_log else subject
    explanation = explain_log(log)
    if explanation is None and not is_log and not re.search(r"\s", subject):
        fix = did_you_mean(subject, RULE_WORDS) or "`vlmconvert explain --list` shows the rules."
        raise UsageError(f"{subject} is neither a rule nor a file.", fix)
    say(explanation or explain_unknown(log))
    return 0 if explanation else 1


def _read_log(name: str) -> str:
    try:
        with sys.stdin.buffer if name == "-" else Path(name).open("rb") as stream:
            data = stream.read(MAX_LOG_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{name} cannot be read: {error.strerror}.") from error
    if len(data) > MAX_LOG_BYTES:
        raise UsageError("The log is larger than 16 MiB.", "Pass the part around the error.")
    return re.sub(r"\x1b\[[0-9;]{0,40}m", "", decode(data, "replace"))
