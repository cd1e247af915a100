"""The fault of a check whose worker was lost."""

from vlmconvert.core.worker_failure import WorkerFailure

from .rule import Fault


def unfinished(doing: str, failure: WorkerFailure, file: str = "") -> Fault:
    """An error whatever the rule's severity, so that nothing is built or published without the check."""
    what = "ran out of memory" if failure.out_of_memory and failure.raised else failure.what
    fix = "Close other programs, and run the command again." if failure.out_of_memory else "Run the command again."
    return Fault(file, f"The check did not finish: the worker that was {doing} {what}.", fix, severity="error")
