"""Make an exported directory ready to load."""

import shutil
from pathlib import Path

from vlmconvert.families import LABEL, RELABELLED_FROM, Family, relabelled_family
from vlmconvert.modeldir.directory import open_directory
from vlmconvert.modeldir.files import CONFIG
from vlmconvert.modeldir.model import Model
from vlmconvert.modeldir.target import Target

from ..plan.model import Plan
from . import repairs
from .repairs import set_image_settings, update_json
from .small_files import write_runtime_files


def finish(folder: Path, plan: Plan, tokenizer: Path) -> list[str]:
    """Add the converted tokenizer and the load settings, make the repairs, and return what they changed."""
    family = plan.source.family
    target = plan.target
    for file in tokenizer.iterdir():
        shutil.copyfile(file, folder / file.name)
    if family.relabel:
        _relabel(folder, family, target)
    flattened = list(repairs.flatten_preprocessor(folder, target))
    list(repairs.apply_image_settings(folder, target, (chosen.definition for chosen in plan.passes)))
    return [
        *flattened,
        *repairs.align_templates(folder),
        *repairs.remove_refused_generation_settings(folder, target),
        # A build caps images to a stated limit only. `fix` also caps them to the context length.
        *repairs.fit_prompts(folder, target, caps_images=target.max_prompt_len is not None),
        *write_runtime_files(folder, target),
    ]


def _relabel(folder: Path, family: Family, target: Target) -> None:
    """Write the settings with which GenAI runs this form as LLaVA. The pass `one_tile` has edited its graph."""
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
