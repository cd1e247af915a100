"""Planning leaves a core idle, on which the worker that streams the weights can load its kernel."""

from contextlib import AbstractContextManager, nullcontext

from vlmconvert.core.workers import dismiss, standing_by
from vlmconvert.kinds import QUANTIZED

from ..compress import kernels
from ..plan.model import Plan
from ..plan.streaming import streams_first
from .assemble_job import assemble


def ready_to_stream(*, dry_run: bool) -> AbstractContextManager[None]:
    return nullcontext() if dry_run else standing_by(assemble, kernels.load)


def stand_down_unless_needed(plan: Plan) -> None:
    """A worker that is not needed at once would only hold memory."""
    quantizes = any(part.compression.weights in QUANTIZED for part in plan.submodels)
    if not quantizes or not streams_first(plan.submodels, plan.engine):
        dismiss(assemble)
