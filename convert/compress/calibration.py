"""Hand NNCF the activations that a submodel was fed."""

from pathlib import Path
from typing import Any

import numpy as np

from vlmconvert.core.errors import UsageError

from ..plan.compression import Compression

Call = tuple[Path, str]
"""A file, and the start of the names of one call's inputs in it."""


def _calls(submodel: str, file: Path) -> list[Call]:
    with np.load(file) as stored:
        starts = dict.fromkeys(name.rpartition("/")[0] for name in stored)
    return [(file, f"{start}/") for start in starts if start.endswith(f"/{submodel}")]


def _inputs(call: Call) -> Any:
    """Read when NNCF asks, so that the samples are never in memory together."""
    with np.load(call[0]) as stored:
        inputs = {name.removeprefix(call[1]): stored[name] for name in stored if name.startswith(call[1])}
    return inputs.get("", inputs)


def _all_calls(submodel: str, activations: tuple[Path, ...]) -> list[Call]:
    calls = [call for file in activations for call in _calls(submodel, file)]
    if not calls:
        raise UsageError(f"No calibration sample reaches the {submodel} submodel.", "Add samples with an image.")
    return calls


def quantize_activations(model: Any, submodel: str, activations: tuple[Path, ...], ignored_scope: Any) -> Any:
    """With int8 weights. For a transformer, NNCF first moves each channel's outliers into the weights."""
    import nncf

    calls = _all_calls(submodel, activations)
    return nncf.quantize(
        model,
        nncf.Dataset(calls, _inputs),
        subset_size=len(calls),
        model_type=nncf.ModelType.TRANSFORMER,
        ignored_scope=ignored_scope,
    )


def calibration_options(compression: Compression, submodel: str, activations: tuple[Path, ...]) -> dict[str, Any]:
    import nncf

    calls = _all_calls(submodel, activations)
    # Each method has its own, smaller default.
    advanced = nncf.AdvancedCompressionParameters()
    for parameters in (advanced.awq_params, advanced.scale_estimation_params, advanced.gptq_params):
        parameters.subset_size = len(calls)
    return {
        **dict.fromkeys(compression.methods, True),
        "dataset": nncf.Dataset(calls, _inputs),
        "subset_size": len(calls),
        "sensitivity_metric": nncf.SensitivityMetric(compression.sensitivity),
        "advanced_parameters": advanced,
    }
