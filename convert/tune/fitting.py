"""Hand an exported directory and the samples to layerwise rounding."""

from pathlib import Path

from vlmconvert.modeldir.directory import open_directory
from vlmconvert.modeldir.model import Model

from ..layerwise.stage import Calibration, Fitted, fit_language
from ..plan.model import Plan
from .compare import Comparison


def fit(plan: Plan, comparison: Comparison, plain: Path) -> Fitted:
    """`plain` is a finished directory of `plan`, but for the rounding of its language model."""
    feeding = comparison.feeding
    variants = comparison.variants
    assert plan.fit_samples
    encoding = feeding.model(plain, feeding.graph_load(plain) if plan.source.family.encoder else None)
    if plan.fit_samples.is_as_shipped:
        model = Model(open_directory(plain), plan.target)
        encoding = feeding.with_settings(encoding, model.resolution)
    calibration = Calibration(
        source=variants.source,
        checkpoint=variants.in_basis(plan.language.compression.rotate).source,
        plain=encoding,
        samples=tuple(feeding.calibration(plan.fit_samples.count)),
        answer_tokens=plan.fit_samples.answer_tokens,
    )
    return fit_language(plan, calibration, variants.runner)
