"""Turn a vision-language model into an OpenVINO model directory that is known to work.

The names in `__all__` are the public API. Everything else may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vlmconvert.api.evaluate import evaluate
    from vlmconvert.api.validate import validate
    from vlmconvert.convert.build import build
    from vlmconvert.convert.collection.build_all import build_all
    from vlmconvert.convert.collection.outcome import Outcome
    from vlmconvert.convert.output.check_failed import CheckFailed
    from vlmconvert.convert.publish.publishing import PublishResult, publish
    from vlmconvert.convert.recipe.problems import RecipeError
    from vlmconvert.convert.result import BuildResult, BuiltSubmodel
    from vlmconvert.core.errors import UsageError, VlmconvertError
    from vlmconvert.core.progress import Step
    from vlmconvert.evaluation.agreement import Floors, ProbeResult, Quality, Swap, Task, Trial
    from vlmconvert.evaluation.results import Evaluation, Result, SampleResult
    from vlmconvert.validators.report.model import Budget, Compile, Example, Finding, Memory, Report, Run, Skipped

__all__ = [
    "Budget",
    "BuildResult",
    "BuiltSubmodel",
    "CheckFailed",
    "Compile",
    "Evaluation",
    "Example",
    "Finding",
    "Floors",
    "Memory",
    "Outcome",
    "ProbeResult",
    "PublishResult",
    "Quality",
    "RecipeError",
    "Report",
    "Result",
    "Run",
    "SampleResult",
    "Skipped",
    "Step",
    "Swap",
    "Task",
    "Trial",
    "UsageError",
    "VlmconvertError",
    "build",
    "build_all",
    "evaluate",
    "publish",
    "validate",
]

# Every worker and `--help` import this package, so a name's module is imported when the name is first used.
_HOMES = {
    "api.evaluate": ("evaluate",),
    "api.validate": ("validate",),
    "convert.build": ("build",),
    "convert.result": ("BuildResult", "BuiltSubmodel"),
    "convert.collection.build_all": ("build_all",),
    "convert.collection.outcome": ("Outcome",),
    "convert.output.check_failed": ("CheckFailed",),
    "convert.publish.publishing": ("PublishResult", "publish"),
    "convert.recipe.problems": ("RecipeError",),
    "core.errors": ("UsageError", "VlmconvertError"),
    "core.progress": ("Step",),
    "evaluation.agreement": ("Floors", "ProbeResult", "Quality", "Swap", "Task", "Trial"),
    "evaluation.results": ("Evaluation", "Result", "SampleResult"),
    "validators.report.model": ("Budget", "Compile", "Example", "Finding", "Memory", "Report", "Run", "Skipped"),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
