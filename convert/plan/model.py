"""The frozen plan that every later stage reads."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vlmconvert.core.toolchains import Toolchain
from vlmconvert.families import Role
from vlmconvert.kinds import Checks, Engine
from vlmconvert.modeldir.target import Target

from ..passes.model import ChosenPass
from ..source.model import Source
from .compression import SubmodelPlan
from .fit_samples import FitSamples
from .layerwise_cost import LayerwiseCost
from .quality import QualityPlan


@dataclass(frozen=True)
class Needs:
    """Estimates, in bytes."""

    download: int
    output: dict[str, int]
    temporary_disk: int
    memory: int
    generating: int = 0
    """The memory to answer one prompt with the target's images."""
    comparing: int = 0
    check_memory: int = 0
    """The most that the build's checks take."""
    layerwise: LayerwiseCost | None = None


@dataclass(frozen=True)
class Plan:
    name: str
    source: Source
    target: Target
    toolchain: Toolchain
    submodels: tuple[SubmodelPlan, ...]
    passes: tuple[ChosenPass, ...]
    precompiles: bool
    trust_remote_code: bool
    checks: Checks
    engine: Engine
    may_fall_back: bool
    """To the optimum engine, if the trace shows that the weights cannot be streamed."""
    quality: QualityPlan
    fit_samples: FitSamples | None
    """None without layerwise rounding."""
    needs: Needs
    budget: str | None
    notes: tuple[str, ...]
    resolved_recipe: dict[str, Any]
    """With every default and commit filled in, and without the keys in `local_keys`."""
    local_keys: tuple[str, ...]
    local_paths: tuple[Path, ...]
    """What the build reads, and so must never replace."""

    @property
    def language(self) -> SubmodelPlan:
        return next(part for part in self.submodels if part.submodel.role == Role.LANGUAGE)
