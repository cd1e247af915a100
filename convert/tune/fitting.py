"""Hand an exported directory and the samples to layerwise rounding."""

from pathlib import Path

from ..layerwise.stage import Calibration, Fitted, fit_language
from ..plan.model import Plan
from .compare import Comparison


def fit(plan: Plan, comparison: Comparison, plain: Path) -> Fitted:
    """`plain` is a finished directory of `plan`, but for the rounding of its language model."""
    feeding = comparison.feeding
    variants = comparison.variants
    calibration = Calibration(
        source=variants.source,
        checkpoint=variants.in_basis(plan.language.compression.rotate).source,
        plain=feeding.model(plain, feeding.graph_load(plain) if plan.source.family.encoder else None),
        samples=tuple(feeding.calibration(plan.quality.layerwise_samples)),
    )
    return fit_language(plan, calibration, variants.runner)
