"""When the stream engine can start before a merged checkpoint lies in the source folder."""

import re
from collections.abc import Iterable

from vlmconvert.families import Family
from vlmconvert.kinds import FLOATS, Checks, Engine

from ..source.model import Source
from ..source.tensors import Tensor
from .compression import SubmodelPlan


def traced_with_values(tensors: Iterable[Tensor], family: Family) -> frozenset[str]:
    """Indices and masks, single numbers, which have no room for marks, and what the family computes with."""
    return frozenset(
        tensor.name
        for tensor in tensors
        if tensor.dtype not in FLOATS or tensor.count == 1 or re.search(family.computed_tensors, tensor.name)
    )


def streams_first(submodels: Iterable[SubmodelPlan], engine: Engine) -> bool:
    """A search, a calibration and a rotation read the checkpoint before the export does."""
    reads_earlier = (part.ladder or part.may_calibrate or part.may_fit or part.may_rotate for part in submodels)
    return engine == Engine.STREAM and not any(reads_earlier)


def merges_while_streaming(source: Source, submodels: Iterable[SubmodelPlan], checks: Checks, engine: Engine) -> bool:
    """The quality check runs a merged checkpoint, and the trace reads the few values that it needs from a file."""
    if not source.adapter or checks == Checks.QUALITY or not streams_first(submodels, engine):
        return False
    changed = (change.result for change in source.adapter.changes)
    is_scattered = any(tensor.offset is None for tensor in source.stored.tensors)
    return not is_scattered and not traced_with_values(changed, source.family)
