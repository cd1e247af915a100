"""From encoded prompts to rounded weights. It needs torch, and no OpenVINO."""

from vlmconvert.core.errors import UsageError
from vlmconvert.core.progress import Step
from vlmconvert.core.textfiles import read_json_object
from vlmconvert.core.worker_messages import Emit
from vlmconvert.evaluation.agreement import HeldOut
from vlmconvert.kinds import AUTO
from vlmconvert.modeldir.files import CONFIG

from .model import Fit


def choose_device(asked: str, emit: Emit[Step]) -> str:
    import torch

    if asked == "cuda" and not torch.cuda.is_available():
        raise UsageError(
            f"calibration.device is cuda, and torch {torch.__version__} finds no CUDA GPU.",
            "Install a torch that is built for CUDA, or leave calibration.device out.",
        )
    return asked if asked != AUTO else "cuda" if torch.cuda.is_available() else "cpu"


def fit(request: Fit, emit: Emit[Step]) -> HeldOut | None:
    """Return the figures of the held-out samples, if there are enough to hold one out."""
    from .pipeline import Pipeline
    from .shape import read_shape

    shape = read_shape(read_json_object(request.source / CONFIG), request.family)
    return Pipeline(request, shape, choose_device(request.device, emit), emit).run()
