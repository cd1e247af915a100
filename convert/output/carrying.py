"""Write the settings with which GenAI runs a model of the generic form."""

from pathlib import Path
from typing import Any

from vlmconvert.core.textfiles import read_json_object, write_json
from vlmconvert.families import CARRIED, IMAGE_LIMITS, RELABELLED_FROM, Family, Role, carrier_settings
from vlmconvert.ir.edit import EditableGraph, child
from vlmconvert.modeldir.files import CONFIG, PREPROCESSOR, PROCESSOR, VIDEO_PREPROCESSOR, plain_file
from vlmconvert.modeldir.image_limits import wanted_limits

_READ_BY_GENAI = ("vision_config", "scale_emb", "image_newline")
"""It would take the source's values for its own."""


def label_for_genai(folder: Path, family: Family, image_changes: dict[str, Any], context_length: int | None) -> None:
    """The graphs now do the processor's work, so its files go."""
    carried = family.carried
    assert carried
    config = read_json_object(folder / CONFIG)
    if CARRIED in config:
        return
    config = {key: value for key, value in config.items() if key not in _READ_BY_GENAI}
    if context_length:
        config["text_config"]["max_position_embeddings"] = context_length
    labels = {"model_type": carried.carrier.label, RELABELLED_FROM: carried.model_type, CARRIED: carried.as_json()}
    write_json(folder / CONFIG, config | labels)
    for file in (PROCESSOR, VIDEO_PREPROCESSOR):
        (folder / file).unlink(missing_ok=True)
    set_image_limits(folder, family, image_changes)


def set_image_limits(folder: Path, family: Family, changes: dict[str, Any]) -> None:
    carried = family.carried
    assert carried
    config = read_json_object(folder / CONFIG)
    changes = config.get(IMAGE_LIMITS, {}) | changes
    values = carried.settings_with(changes)
    write_json(folder / CONFIG, config | {IMAGE_LIMITS: changes})
    write_json(folder / PREPROCESSOR, carrier_settings(carried, values))
    if limits := wanted_limits(carried, values):
        xml = family.submodel(Role.VISION).xml
        for path in filter(Path.exists, (folder / xml, folder / plain_file(xml))):
            graph = EditableGraph(path)
            for layer in (layer for layer in graph.of_type("Clamp") if layer.get("name") in limits):
                child(layer, "data").attrib = dict.fromkeys(("min", "max"), str(limits[layer.attrib["name"]]))
            graph.write(path)
