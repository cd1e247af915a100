"""The stage of a build that makes its submodels static."""

from pathlib import Path

from vlmconvert.core.wording import listed
from vlmconvert.families import Role
from vlmconvert.modeldir.directory import open_directory
from vlmconvert.modeldir.model import Model
from vlmconvert.modeldir.static_set import StaticShapes

from ..jobs import JobRunner
from ..plan.model import Plan
from .static_job import MakeStatic, write_static_graphs


def make_static(plan: Plan, folder: Path, runner: JobRunner) -> list[str]:
    """Return a note on what was written."""
    submodels = [part.submodel for part in plan.submodels if part.static]
    if not submodels:
        return []
    target = plan.target
    model = Model(open_directory(folder), target)
    assert target.max_prompt_len and target.min_response_len
    shapes = StaticShapes(target.typical_image, target.max_prompt_len, target.min_response_len)
    names = tuple(submodel.name for submodel in submodels)
    has_one_shape = model.imaging.one_tile and target.genai
    in_place = tuple(submodel.name for submodel in submodels if submodel.role == Role.VISION and has_one_shape)
    request = MakeStatic(folder, plan.source.family, model.settings, shapes, names, in_place)
    runner.run(write_static_graphs, request, "Making the static graphs")
    replaced = f" The static {listed(in_place)} replaces the dynamic one." if in_place else ""
    return [f"Static graphs of {listed(names)} are written; `vlmconvert run --static` uses them.{replaced}"]
