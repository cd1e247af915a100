"""Give a vision graph the right positions of its patches, whatever a runtime feeds it.

With transformers 4.55 to 4.57, optimum-intel moves each patch of Idefics3 and SmolVLM up and left by one.
"""

import contextlib
from pathlib import Path

from vlmconvert.families import Role, UnusableValue
from vlmconvert.ir.edit import EditableGraph
from vlmconvert.modeldir.directory import Blocked, open_directory
from vlmconvert.modeldir.model import Model
from vlmconvert.modeldir.patch_positions import BUILT_IN, wrong_positions
from vlmconvert.modeldir.static_set import static_file
from vlmconvert.modeldir.target import Target


def correct_patch_positions(folder: Path, target: Target) -> list[str]:
    """Return what it changed."""
    changes: list[str] = []
    model = Model(open_directory(folder), target)
    with contextlib.suppress(Blocked, UnusableValue):  # a rule names the cause
        positions_for = model.family.patch_positions
        if positions_for is None:
            return changes
        positions = positions_for(model.settings)
        vision = model.family.submodel(Role.VISION)
        for file in filter(model.directory.sizes.__contains__, (vision.xml, static_file(vision))):
            if layer := wrong_positions(model.directory.graph(file), positions.size):
                graph = EditableGraph(folder / file, folder / vision.bin)
                graph.replace_with_constant(graph.layers[layer.id], BUILT_IN, positions)
                graph.write(folder / file)
                changes.append(f"Built the right positions of an image's patches into {file}.")
    return changes
