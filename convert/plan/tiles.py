"""Write the recipe's `prompt.tiles` into the source's image settings."""

from dataclasses import replace

from vlmconvert.kinds import Runtime
from vlmconvert.modeldir.token_budget import PHONE_PHOTO, layouts_for

from ..source.model import Source
from .prompt import as_exported
from .verdicts import Verdicts

KEY = "prompt.tiles"


def plan_tiles(source: Source, verdicts: Verdicts) -> Source:
    most = verdicts.recipe.prompt.tiles
    imaging = source.family.imaging
    if most is None:
        return source
    if imaging is None or imaging.tile_cap is None:
        if imaging and imaging.one_tile:
            verdicts.note(f"{KEY} has no effect, since {source.family.title} takes every image as one tile.")
        else:
            fix = "Leave the key out. prompt.max_prompt_len limits the tokens of an image, where the family allows it."
            verdicts.refuse(KEY, f"{source.family.title} has no setting for the number of tiles.", fix)
        return source

    settings = as_exported(source.settings(False))
    changes = imaging.tile_cap(settings, most)
    in_config = {key: changes[key] for key in imaging.settings_in_config if key in changes}
    capped = replace(source, image_changes=changes, config=source.config | in_config)
    before = layouts_for(imaging, settings, PHONE_PHOTO, 1)[0]
    after = layouts_for(imaging, as_exported(capped.settings(False)), PHONE_PHOTO, 1)[0]
    if after.rows < before.rows:
        verdicts.note(
            f"With {KEY}: {most}, a photo of {PHONE_PHOTO} is seen as {after.pixels} in {after.rows:,} tokens, where "
            f"the source sees {before.pixels} in {before.rows:,}. That is faster, and small print may be lost."
        )
    return replace(capped, is_relabelled=_is_for_genai(source, verdicts))


def _is_for_genai(source: Source, verdicts: Verdicts) -> bool:
    runtime = verdicts.recipe.target.runtime
    if not source.family.genai_form or verdicts.recipe.prompt.tiles != 1 or runtime == Runtime.OPTIMUM:
        return False
    verdicts.note(
        f"GenAI lacks {source.model_type}, so the result is labelled as LLaVA, and optimum-intel cannot load it. "
        "GenAI scales an image with a bicubic filter, where the source uses Lanczos."
    )
    if runtime == Runtime.OVMS:
        verdicts.note("In OVMS, a prompt has one more line end after each image than the source's.")
    return True
