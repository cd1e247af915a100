"""How many samples layerwise rounding reads, and in which size."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from vlmconvert.families import Settings, Size
from vlmconvert.modeldir import token_budget
from vlmconvert.modeldir.target import Target
from vlmconvert.samples.sample import facts_of

from ..recipe.model import Recipe
from ..source.model import Source
from .layerwise_samples import ANSWER_TOKENS, LAYERWISE_SAMPLES, LONG_ANSWER_TOKENS
from .prompt import as_exported, image_cap
from .quality import QualityPlan

_TOKENS_TO_FIT = 36_000
"""About what the built-in samples have. Fewer long prompts give as many, and long answers come on top."""
_FEWEST_SAMPLES = 16
_PROMPT_TOKENS = 30
# The built-in samples.
_SHARE_WITH_IMAGE = 0.7
_IMAGE_SIZE = Size(448, 448)


@dataclass(frozen=True)
class FitSamples:
    count: int
    is_as_shipped: bool
    """The images have the size in which the finished model sees them, since a page that is shrunk cannot be read."""
    small_images: float
    """For each sample, how many of the built-in images would take the encoder as long."""
    prompt_tokens: float
    longest_prompt: int
    answer_tokens: int = ANSWER_TOKENS


def plan_fit_samples(
    source: Source, recipe: Recipe, target: Target, shipped: Settings, quality: QualityPlan
) -> FitSamples:
    imaging = source.family.imaging
    assert imaging and imaging.layout
    layout = imaging.layout
    capped = token_budget.with_changes(as_exported(source.settings(False)), image_cap(source, quality.image_tokens))
    small = layout(capped, _IMAGE_SIZE, 0).rows
    data = quality.calibration
    stated = recipe.calibration.samples
    if data is None:
        tokens = _SHARE_WITH_IMAGE * small + _PROMPT_TOKENS
        return FitSamples(stated or LAYERWISE_SAMPLES, False, _SHARE_WITH_IMAGE, tokens, small + _PROMPT_TOKENS)

    is_as_shipped = "image_tokens" not in recipe.data.get("quality", {})
    shown: Sequence[Sequence[Size]] = [[target.typical_image]]  # a data set on the Hub is read later
    if isinstance(data, tuple):
        shown = [[Size(*facts_of(path).size) for path in sample.images] for sample in data] or shown
    settings = shipped if is_as_shipped else capped
    rows = [sum(layout(settings, size, index).rows for index, size in enumerate(sizes)) for sizes in shown]
    tokens = statistics.fmean(rows) + _PROMPT_TOKENS
    count = stated or max(_FEWEST_SAMPLES, min(LAYERWISE_SAMPLES, int(_TOKENS_TO_FIT / (tokens + ANSWER_TOKENS))))
    count = min(count, len(data)) if isinstance(data, tuple) else count
    answer_tokens = max(ANSWER_TOKENS, min(LONG_ANSWER_TOKENS, int(tokens / 2)))
    longest_prompt = max(rows) + _PROMPT_TOKENS
    return FitSamples(count, is_as_shipped, statistics.fmean(rows) / small, tokens, longest_prompt, answer_tokens)
