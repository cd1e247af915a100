"""Give an export the form in which GenAI runs it as LLaVA."""

from pathlib import Path

from vlmconvert.families import LABEL, RELABELLED_FROM, Array, Family, Role, relabelled_family
from vlmconvert.ir.edit import EditableGraph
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
    _freeze_inputs(folder / family.submodel(Role.VISION).xml, family.relabel.fixed_inputs(settings))

    edge = family.relabel.tile_edge(settings)
    # GenAI scales the short side to `shortest_edge`, stretches each side that is then below the crop, and crops.
    # With 1, it stretches both as the source does, and so cuts nothing off.
    size = {"longest_edge": settings.preprocessor.count("size.longest_edge", edge), "shortest_edge": 1}
    set_image_settings(model.directory, {"size": size, "crop_size": {"height": edge, "width": edge}})
    update_json(folder / CONFIG, {"model_type": LABEL, RELABELLED_FROM: family.model_type})


def _freeze_inputs(xml: Path, values: dict[str, Array]) -> None:
    graph = EditableGraph(xml)
    for layer in graph.of_type("Parameter"):
        name = layer.attrib["name"]
        if name not in values:
            continue
        if graph.readers()[layer.attrib["id"]]:
            graph.replace_with_constant(layer, name, values[name])
        del graph.layers[layer.attrib["id"]]
    graph.write(xml)
