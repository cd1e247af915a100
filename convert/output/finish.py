"""Make an exported directory ready to load."""

import shutil
from pathlib import Path

from ..plan.model import Plan
from . import repairs
from .carrying import label_for_genai
from .small_files import write_runtime_files


def finish(folder: Path, plan: Plan, tokenizer: Path) -> list[str]:
    """Add the converted tokenizer and the load settings, make the repairs, and return what they changed."""
    family = plan.source.family
    target = plan.target
    for file in tokenizer.iterdir():
        shutil.copyfile(file, folder / file.name)
    if family.carried:
        label_for_genai(folder, family, plan.source.image_changes, plan.source.context_length)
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
