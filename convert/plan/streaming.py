"""When the stream engine can start before a merged checkpoint lies in the source folder."""

import re
from collections.abc import Iterable

from vlmconvert.families import Family
from vlmconvert.kinds import FLOATS, Checks, Engine

from ..source.model import Source
from ..source.tensors import Tensor
from .compression import SubmodelPlan
from .proof import needs_proof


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


def needs_checkpoint(source: Source, checks: Checks) -> bool:
    """Whether transformers is to run the source, for which an adapter is merged and packed layers are unpacked."""
    return checks == Checks.QUALITY or needs_proof(source)


def merges_while_streaming(source: Source, submodels: Iterable[SubmodelPlan], checks: Checks, engine: Engine) -> bool:
    """The quality check runs a merged checkpoint, and the trace reads the few values that it needs from a file."""
    if not source.adapter or needs_checkpoint(source, checks) or not streams_first(submodels, engine):
        return False
    changed = (change.result for change in source.adapter.changes)
    is_scattered = any(tensor.offset is None for tensor in source.stored.tensors)
    return not is_scattered and not traced_with_values(changed, source.family)
