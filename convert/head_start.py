"""Importing and planning leave a core idle, on which a build's workers can load their libraries.

The functions are given by name, so that a worker can start before this process has imported anything large.
"""

import contextlib
from collections.abc import Iterable, Iterator

from vlmconvert.core.workers import dismiss, stand_by

STREAMING = "vlmconvert.convert.compress.write_job:write_submodels"
INSPECTING = "vlmconvert.runtime.tokenizer_job:probe"
WARM_UPS = {
    STREAMING: "vlmconvert.convert.compress.kernels:load",
    INSPECTING: "vlmconvert.runtime.tokenizer_job:load_libraries",
}


@contextlib.contextmanager
def workers_standing_by(jobs: Iterable[str] = WARM_UPS, *, dry_run: bool) -> Iterator[None]:
    for job in () if dry_run else jobs:
        stand_by(job, WARM_UPS[job])
    try:
        yield
    finally:
        stand_down()


def stand_down() -> None:
    """A worker that is not needed soon would only hold memory."""
    for job in WARM_UPS:
        dismiss(job)
