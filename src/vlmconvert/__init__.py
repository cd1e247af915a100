"""Turn a vision-language model into an OpenVINO model directory that is known to work.

The names in `__all__` are the public API. Everything else may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vlmconvert.convert.building import BuildResult, BuiltSubmodel, build
    from vlmconvert.convert.check_failed import CheckFailed
    from vlmconvert.convert.collection.building_all import Outcome, build_all
    from vlmconvert.convert.publish.publishing import PublishResult, publish
    from vlmconvert.convert.recipe.problems import RecipeError
    from vlmconvert.core.errors import UsageError, VlmconvertError
    from vlmconvert.core.progress import Step
    from vlmconvert.validating import validate
    from vlmconvert.validators.quality import Floors, ProbeResult, Quality, Swap, Trial
    from vlmconvert.validators.report import Budget, Finding, Memory, Report, Run, Skipped

__all__ = [
    "Budget",
    "BuildResult",
    "BuiltSubmodel",
    "CheckFailed",
    "Finding",
    "Floors",
    "Memory",
    "Outcome",
    "ProbeResult",
    "PublishResult",
    "Quality",
    "RecipeError",
    "Report",
    "Run",
    "Skipped",
    "Step",
    "Swap",
    "Trial",
    "UsageError",
    "VlmconvertError",
    "build",
    "build_all",
    "publish",
    "validate",
]

# Cheapest first. Every worker and `--help` import this package, and must not pay for all of it.
_HOMES = (
    *("core.errors", "core.progress", "validators.quality", "validators.report", "validating"),
    *(
        "convert.recipe.problems",
        "convert.check_failed",
        "convert.building",
        "convert.collection.building_all",
        "convert.publish.publishing",
    ),
)


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    modules = (importlib.import_module(f"{__name__}.{home}") for home in _HOMES)
    return next(getattr(module, name) for module in modules if hasattr(module, name))


def __dir__() -> list[str]:
    return __all__
