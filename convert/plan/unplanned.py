"""A family that we know little about may have submodels that the plan could not name."""

from collections.abc import Sequence
from pathlib import Path

from vlmconvert.families import Role, Submodel
from vlmconvert.kinds import QUANTIZED, WeightFormat

from .compression import Compression, SubmodelPlan


def unplanned_in(exported: Path, planned: Sequence[SubmodelPlan]) -> list[SubmodelPlan]:
    """No recipe can name them either, so they follow the vision submodel: its floats, or else int8."""
    vision = next(part.compression.weights for part in planned if part.submodel.role == Role.VISION)
    compression = Compression(WeightFormat.INT8 if vision in QUANTIZED else vision)
    files = {path.name for path in exported.glob("openvino_*_model.xml")} - {part.submodel.xml for part in planned}
    names = sorted(file.removeprefix("openvino_").removesuffix("_model.xml") for file in files)
    return [SubmodelPlan(Submodel(name, ""), compression, (), frozenset(), ()) for name in names]
