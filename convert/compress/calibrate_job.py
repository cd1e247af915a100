"""Compress one submodel with NNCF's own arithmetic, which its calibrated methods need."""

from dataclasses import dataclass
from pathlib import Path

from vlmconvert.core import upstream
from vlmconvert.core.progress import Step
from vlmconvert.core.worker_messages import Emit

from ..plan.compression import SubmodelPlan
from .quantizing import quantize


@dataclass(frozen=True)
class Calibrate:
    plan: SubmodelPlan
    uncompressed: Path
    """Our writer has filled this folder, so its weights are finite. NNCF would quantize a NaN without a word."""
    output: Path
    activations: tuple[Path, ...]
    """One file for each calibration sample."""


def calibrate(request: Calibrate, emit: Emit[Step]) -> None:
    upstream.without_packages("torch")
    import openvino

    file = request.plan.submodel.xml
    model = quantize(openvino.Core().read_model(request.uncompressed / file), request.plan, request.activations)
    openvino.save_model(model, request.output / file, compress_to_fp16=False)
