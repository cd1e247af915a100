"""Make an exported directory ready to load."""

import shutil
from pathlib import Path

from vlmconvert.families import Family
from vlmconvert.modeldir.target import Target

from . import repairs
from .relabel import relabel
from .small_files import write_runtime_files


def finish(folder: Path, family: Family, target: Target, tokenizer: Path) -> list[str]:
    """Add the converted tokenizer and the load settings, make the repairs, and return what they changed."""
    for file in tokenizer.iterdir():
        shutil.copyfile(file, folder / file.name)
    if family.relabel:
        relabel(folder, family, target)
    return [
        *repairs.flatten_preprocessor(folder, target),
        *repairs.align_templates(folder),
        *repairs.remove_refused_generation_settings(folder, target),
        # A build caps images to a stated limit only. `fix` also caps them to the context length.
        *repairs.fit_prompts(folder, target, caps_images=target.max_prompt_len is not None),
        *write_runtime_files(folder, target),
    ]
