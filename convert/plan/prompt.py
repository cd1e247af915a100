"""Plan the recipe's `prompt`: whether its images fit its limit, its thinking switch and its tiles."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from vlmconvert.core.wording import either, shortened
from vlmconvert.core.worker_failure import WorkerFailure
from vlmconvert.families import Imaging, Settings
from vlmconvert.modeldir import token_budget
from vlmconvert.modeldir.target import Target
from vlmconvert.modeldir.token_budget import PHONE_PHOTO, layouts_for

from ..chat import edits
from ..chat.length import measure
from ..passes.model import ChosenPass
from ..source.model import Source
from .verdicts import Verdicts

_ASSUMED_TEMPLATE_TOKENS = 32
"""Where the template cannot be measured. The build's checks then name the cause."""
_THINKING = "prompt.thinking"
_TILES = "prompt.tiles"


def plan_budget(
    source: Source, target: Target, passes: Iterable[ChosenPass], verdicts: Verdicts
) -> tuple[str | None, Settings]:
    """Return how the prompt's tokens will be spent, in words, and the settings after any cap on images."""
    imaging = source.family.imaging
    settings = as_exported(source.settings(target.genai))
    for change in filter(None, (chosen.definition.image_settings for chosen in passes)):
        settings = token_budget.with_changes(settings, change(settings))
    if imaging is None or imaging.layout is None:
        if target.max_prompt_len:
            verdicts.note(f"The token formula of {source.family.title} is not known, so images are not capped.")
        return None, settings
    context = settings.config.optional_count(source.family.text_key(settings.config, "max_position_embeddings"))
    limit = token_budget.prompt_limit(target.max_prompt_len, context)
    try:
        tokens = _tokens(imaging, settings, target)
    except ValueError as reason:
        message = f"{source.family.title} refuses such an image: {reason}."
        verdicts.refuse("prompt.image_size", message, "State another size.")
        return None, settings
    images = f"{target.images} x {target.typical_image}"
    if limit is None:
        return f"{tokens:,} for {images}", settings

    template, between = _measured(source, settings, target, verdicts)
    available = limit.tokens - template - between
    room = available - token_budget.ROOM_FOR_TEXT
    # A stated size is a demand that such an image keep its detail, where the family would keep it.
    may_shrink = target.max_prompt_len and not (imaging.keeps_size and target.image_size and tokens > room)
    if may_shrink and (cap := token_budget.cap_within(imaging, settings, target, available)):
        size, most = token_budget.costliest(imaging, settings)
        capped = f"the preprocessor is capped to fit {limit.tokens:,}"
        verdicts.note(f"An image of {size} would take {most:,} tokens, so {capped}.")
        settings = token_budget.with_changes(settings, cap)
        tokens = _tokens(imaging, settings, target)

    largest = token_budget.largest_square(imaging, settings, room // target.images)
    if tokens > room:
        what = limit.name if limit.is_stated else f"model's {limit.name}"
        message = (
            f"{images} take {tokens + between:,} tokens, which with {template:,} for the template and "
            f"{token_budget.ROOM_FOR_TEXT} for a question is past the {what} of {limit.tokens:,}."
        )
        needed = math.ceil((limit.tokens + tokens - room) / 64) * 64
        _refuse_overflow(message, target, verdicts, needed if needed <= (context or needed) else None, largest)
    fits = token_budget.what_fits(largest, token_budget.photo_size(imaging, settings))
    spent = (
        f"{tokens + between:,} for {images} + {template:,} for the template + "
        f"{available - tokens:,} left for text = {limit.tokens:,}; {fits}"
    )
    return spent, settings


def _refuse_overflow(
    message: str, target: Target, verdicts: Verdicts, higher_limit: int | None, smaller_size: str | None
) -> None:
    fixes = {}
    if higher_limit:
        fixes["prompt.max_prompt_len"] = f"Raise prompt.max_prompt_len to {higher_limit:,}"
    if smaller_size:
        fixes["prompt.image_size"] = f"Lower prompt.image_size to {smaller_size}"
    if target.images > 1:
        fixes["prompt.images"] = "Lower prompt.images"
    prompt = verdicts.recipe.prompt
    stated = {"prompt.image_size": prompt.image_size, "prompt.max_prompt_len": prompt.max_prompt_len}
    fix = either(list(fixes.values()) or ["Use another model"])
    verdicts.refuse(next(filter(stated.get, stated), "target.device"), message, fix, solved_by=next(iter(fixes), ""))


def _measured(source: Source, settings: Settings, target: Target, verdicts: Verdicts) -> tuple[int, int]:
    """The template's tokens, and those that the images take beyond their formula, such as Phi's start tokens."""
    imaging = source.family.imaging
    assert imaging
    layouts = token_budget.layouts_for(imaging, settings, target.typical_image, target.images)
    try:
        lengths = measure(source, target.genai, layouts)
    except WorkerFailure as failure:
        verdicts.note(
            f"The chat template could not be measured, so {_ASSUMED_TEMPLATE_TOKENS} tokens are assumed for it. "
            f"The worker {shortened(failure, 200)}"
        )
        return _ASSUMED_TEMPLATE_TOKENS, 0
    return lengths.bare, lengths.with_images - lengths.bare - _tokens(imaging, settings, target)


def _tokens(imaging: Imaging, settings: Settings, target: Target) -> int:
    layouts = token_budget.layouts_for(imaging, settings, target.typical_image, target.images)
    return sum(token_budget.estimated_tokens(imaging, layout) for layout in layouts)


def as_exported(settings: Settings) -> Settings:
    """transformers spells a bare size out as it saves the preprocessor."""
    size = settings.preprocessor.get("size")
    crop = settings.preprocessor.get("crop_size")
    changes = {"size": {"shortest_edge": size}} if isinstance(size, int) else {}
    if isinstance(crop, int):
        changes["crop_size"] = {"height": crop, "width": crop}
    return token_budget.with_changes(settings, changes)


def image_cap(source: Source, tokens: int) -> dict[str, Any]:
    """The settings that shrink a sample's image. All its tiles would take long, and tell no more."""
    imaging = source.family.imaging
    settings = as_exported(source.settings(False))
    if imaging is None or imaging.layout is None:
        return {}
    limits = (int(tokens * 1.25**step) for step in range(40))
    return next((cap for limit in limits if (cap := token_budget.cap_for(imaging, settings, limit)) is not None), {})


def plan_thinking(source: Source, verdicts: Verdicts) -> Source:
    """Write the switch into the source's chat template."""
    thinking = verdicts.recipe.prompt.thinking
    template = source.template or ""
    has_switch = edits.has_thinking_switch(template)
    if thinking is None:
        if has_switch and source.family.maker_turns_thinking_off:
            verdicts.note(f"The maker's own chat turns thinking off. `{_THINKING}: false` gives the same prompts.")
        return source
    if has_switch:
        return replace(source, template=edits.with_thinking(template, thinking))
    if thinking or "<think>" in template:
        message = "The chat template has no enable_thinking switch, so thinking cannot be chosen."
        verdicts.refuse(_THINKING, message, "Remove the key, or use a variant of the model that has the switch.")
    else:
        verdicts.note(f"{_THINKING} has no effect, since the chat template has no enable_thinking switch.")
    return source


def plan_tiles(source: Source, verdicts: Verdicts) -> Source:
    """Write the limit into the source's image settings."""
    most = verdicts.recipe.prompt.tiles
    imaging = source.family.imaging
    if most is None:
        return source
    if imaging is None or imaging.tile_cap is None:
        if imaging and imaging.one_tile:
            verdicts.note(f"{_TILES} has no effect, since {source.family.title} takes every image as one tile.")
        else:
            fix = "Leave the key out. prompt.max_prompt_len limits the tokens of an image, where the family allows it."
            verdicts.refuse(_TILES, f"{source.family.title} has no setting for the number of tiles.", fix)
        return source

    settings = as_exported(source.settings(False))
    changes = imaging.tile_cap(settings, most)
    if not changes:
        verdicts.note(f"{_TILES} has no effect, since {source.family.title} takes every image as one tile.")
    in_config = {key: changes[key] for key in imaging.settings_in_config if key in changes}
    capped = replace(source, image_changes=changes, config=source.config | in_config)
    before = layouts_for(imaging, settings, PHONE_PHOTO, 1)[0]
    after = layouts_for(imaging, as_exported(capped.settings(False)), PHONE_PHOTO, 1)[0]
    if after.rows < before.rows:
        verdicts.note(
            f"With {_TILES}: {most}, a photo of {PHONE_PHOTO} is seen as {after.pixels} in {after.rows:,} tokens, "
            f"where the source sees {before.pixels} in {before.rows:,}. That is faster, and small print may be lost."
        )
    return capped
