"""A family that we know little about may have submodels that the plan could not name."""

from collections.abc import Sequence
from pathlib import Path

from vlmconvert.families import Role, Submodel
from vlmconvert.kinds import QUANTIZED, WeightFormat

from .compression import Compression, SubmodelPlan


def part_for(file: str, planned: Sequence[SubmodelPlan]) -> SubmodelPlan:
    """No recipe can name an unplanned submodel either, so it follows the vision submodel: its floats, or else int8."""
    if part := next((part for part in planned if part.submodel.xml == file), None):
        return part
    vision = next(part.compression.weights for part in planned if part.submodel.role == Role.VISION)
    compression = Compression(WeightFormat.INT8 if vision in QUANTIZED else vision)
    name = file.removeprefix("openvino_").removesuffix("_model.xml")
    return SubmodelPlan(Submodel(name, ""), compression, (), frozenset(), ())


def unplanned_in(exported: Path, planned: Sequence[SubmodelPlan]) -> list[SubmodelPlan]:
    files = {path.name for path in exported.glob("openvino_*_model.xml")} - {part.submodel.xml for part in planned}
    return [part_for(file, planned) for file in sorted(files)]
