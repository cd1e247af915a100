"""MAIRA-2: LLaVA's layout with its makers' encoder and processor."""

from vlmconvert.families._facts import Family
from vlmconvert.families._submodels import PLAIN

FAMILY = Family(
    "maira2",
    "MAIRA-2",
    PLAIN,
    remote_code=True,
    # DINOv2 scales its positions, and OpenVINO folds its layers' scales into their weights.
    computed_tensors=r"vision_tower\.",
    evidence="stand-in",
)
