"""The progress of submodels that are written at the same time."""

import pytest

from vlmconvert.convert.compress.meter import Meter
from vlmconvert.core.progress import Step


def test_bytes_are_reported_under_the_stage_that_is_still_running():
    steps = []
    meter = Meter(steps.append, 100)
    with meter.stage("language"):
        with meter.stage("resampler"):
            pass
        meter.advance(40)
    assert steps[-1] == Step("language", 40, 100)


def test_the_stage_that_failed_is_the_last_one_reported():
    steps = []
    meter = Meter(steps.append, 100)
    other = meter.stage("resampler")
    with pytest.raises(ValueError, match="Reshape"), meter.stage("language"):
        other.__enter__()
        raise ValueError("Reshape")
    meter.advance(40)
    with meter.stage("vision_embeddings"):
        pass
    assert [step.stage for step in steps] == ["language", "resampler", "language"]
