"""Turn a vision-language model into an OpenVINO model directory that is known to work.

The names in `__all__` are the public API. Everything else may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vlmconvert.api.evaluate import evaluate as evaluate
    from vlmconvert.api.load import Answer as Answer
    from vlmconvert.api.load import LoadedModel as LoadedModel
    from vlmconvert.api.load import load as load
    from vlmconvert.api.validate import validate as validate
    from vlmconvert.convert.build import build as build
    from vlmconvert.convert.collection.build_all import build_all as build_all
    from vlmconvert.convert.collection.outcome import Outcome as Outcome
    from vlmconvert.convert.output.check_failed import CheckFailed as CheckFailed
    from vlmconvert.convert.publish.publishing import PublishResult as PublishResult
    from vlmconvert.convert.publish.publishing import publish as publish
    from vlmconvert.convert.recipe.problems import RecipeError as RecipeError
    from vlmconvert.convert.result import BuildResult as BuildResult
    from vlmconvert.convert.result import BuiltSubmodel as BuiltSubmodel
    from vlmconvert.core.errors import UsageError as UsageError
    from vlmconvert.core.errors import VlmconvertError as VlmconvertError
    from vlmconvert.core.progress import Step as Step
    from vlmconvert.evaluation.agreement import Floors as Floors
    from vlmconvert.evaluation.agreement import ProbeResult as ProbeResult
    from vlmconvert.evaluation.agreement import Quality as Quality
    from vlmconvert.evaluation.agreement import Swap as Swap
    from vlmconvert.evaluation.agreement import Task as Task
    from vlmconvert.evaluation.agreement import Trial as Trial
    from vlmconvert.evaluation.paths import PathResult as PathResult
    from vlmconvert.evaluation.results import Evaluation as Evaluation
    from vlmconvert.evaluation.results import Result as Result
    from vlmconvert.evaluation.results import SampleResult as SampleResult
    from vlmconvert.validators.report.model import Budget as Budget
    from vlmconvert.validators.report.model import Compile as Compile
    from vlmconvert.validators.report.model import Example as Example
    from vlmconvert.validators.report.model import Finding as Finding
    from vlmconvert.validators.report.model import Memory as Memory
    from vlmconvert.validators.report.model import Report as Report
    from vlmconvert.validators.report.model import Run as Run
    from vlmconvert.validators.report.model import Skipped as Skipped


# Every worker and `--help` import this package, so a name's module is imported when the name is first used.
_HOMES = {
    "api.evaluate": ("evaluate",),
    "api.load": ("load", "LoadedModel", "Answer"),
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
    "evaluation.paths": ("PathResult",),
    "evaluation.results": ("Evaluation", "Result", "SampleResult"),
    "validators.report.model": ("Budget", "Compile", "Example", "Finding", "Memory", "Report", "Run", "Skipped"),
}
__all__ = [name for names in _HOMES.values() for name in names]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
