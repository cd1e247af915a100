"""Export a model with its adapter unmerged, for a family that transformers cannot run without its maker's code."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vlmconvert.core.progress import Step
from vlmconvert.core.worker_messages import Emit
from vlmconvert.evaluation import unmerged

from .full_job import Trace, export_through, load_checkpoint


@dataclass(frozen=True)
class UnmergedTrace:
    trace: Trace
    adapter: Path


def trace_unmerged(request: UnmergedTrace, emit: Emit[Step]) -> None:
    def load(from_pretrained: Callable[..., Any], _: Any, *arguments: Any, **options: Any) -> Any:
        model = load_checkpoint(request.trace, from_pretrained, *arguments, **options)
        unmerged.attach(model, request.adapter)
        return model

    export_through(request.trace, load, emit)
