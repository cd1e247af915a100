"""Give an export the settings with which GenAI runs it as LLaVA. The pass `one_tile` has edited its graph."""

from pathlib import Path

from vlmconvert.families import LABEL, RELABELLED_FROM, Family, relabelled_family
from vlmconvert.modeldir.directory import open_directory
from vlmconvert.modeldir.files import CONFIG
from vlmconvert.modeldir.model import Model
from vlmconvert.modeldir.target import Target

from .repairs import set_image_settings, update_json


def relabel(folder: Path, family: Family, target: Target) -> None:
    """`family` is the form for GenAI."""
    assert family.relabel
    model = Model(open_directory(folder), target)
    if relabelled_family(model.config):
        return
    settings = model.settings

    edge = family.relabel.tile_edge(settings)
    # GenAI scales the short side to `shortest_edge`, stretches each side that is then below the crop, and crops.
    # With 1, it stretches both as the source does, and so cuts nothing off.
    size = {"longest_edge": settings.preprocessor.count("size.longest_edge", edge), "shortest_edge": 1}
    set_image_settings(model.directory, {"size": size, "crop_size": {"height": edge, "width": edge}})
    update_json(folder / CONFIG, {"model_type": LABEL, RELABELLED_FROM: family.model_type})
