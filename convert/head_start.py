"""Importing and planning leave a core idle, on which a build's workers can load their libraries.

The functions are given by name, so that a worker can start before this process has imported anything large.
"""

from contextlib import AbstractContextManager, nullcontext

from vlmconvert.core.workers import dismiss, standing_by

STREAMING = "vlmconvert.convert.compress.write_job:assemble"
INSPECTING = "vlmconvert.runtime.tokenizer_job:probe"
WARM_UPS = {
    STREAMING: "vlmconvert.convert.compress.kernels:load",
    INSPECTING: "vlmconvert.runtime.tokenizer_job:load_libraries",
}


def ready_for(job: str, *, dry_run: bool) -> AbstractContextManager[None]:
    return nullcontext() if dry_run else standing_by(job, WARM_UPS[job])


def stand_down() -> None:
    """A worker that is not needed soon would only hold memory."""
    for job in WARM_UPS:
        dismiss(job)
