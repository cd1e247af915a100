"""Whether the recipe's images can fit its prompt limit."""

from vlmconvert.core.wording import either, shortened
from vlmconvert.core.worker_failure import WorkerFailure
from vlmconvert.families import Imaging, Settings, Size
from vlmconvert.modeldir import token_budget
from vlmconvert.modeldir.target import Target

from ..chat.length import measure
from ..source.model import Source
from .verdicts import Verdicts

_WIDE_IMAGE = Size(1792, 896)
_ASSUMED_TEMPLATE_TOKENS = 32
"""Where the template cannot be measured. The build's checks then name the cause."""


def plan_budget(source: Source, target: Target, verdicts: Verdicts) -> str | None:
    imaging = source.family.imaging
    if imaging is None or imaging.layout is None:
        if target.max_prompt_len:
            verdicts.note(f"The token formula of {source.family.title} is not known, so images are not capped.")
        return None
    settings = as_exported(source.settings(target.genai))
    context = settings.config.optional_count(source.family.text_key(settings.config, "max_position_embeddings"))
    limit = min(filter(None, (target.max_prompt_len, context)), default=None)
    try:
        tokens = _tokens(imaging, settings, target)
    except ValueError as reason:
        verdicts.refuse(
            "prompt.image_size", f"{source.family.title} refuses such an image: {reason}.", "State another size."
        )
        return None
    if difference := token_budget.genai_difference(imaging, settings, _WIDE_IMAGE):
        verdicts.note(difference)
    if limit is None:
        return f"{tokens:,} for {target.images} x {target.typical_image}"

    template, between = _measured(source, settings, target, verdicts)
    room = limit - template - between - token_budget.ROOM_FOR_TEXT
    # A stated size is a demand that such an image keep its detail, where the family would keep it.
    may_shrink = target.max_prompt_len and not (imaging.keeps_size and target.image_size and tokens > room)
    cap = token_budget.cap_within(imaging, settings, target, limit - template - between) if may_shrink else None
    if cap:
        size, most = token_budget.costliest(imaging, settings)
        verdicts.note(f"An image of {size} would take {most:,} tokens, so the preprocessor is capped to fit {limit:,}.")
        settings = token_budget.with_changes(settings, cap)
        tokens = _tokens(imaging, settings, target)
    largest = token_budget.largest_square(imaging, settings, room // target.images)
    if tokens > room:
        needed = -(-(tokens + limit - room) // 64) * 64
        what = "prompt limit" if limit == target.max_prompt_len else "model's context length"
        message = (
            f"{target.images} x {target.typical_image} take {tokens + between:,} tokens, which with "
            f"{template:,} for the template and {token_budget.ROOM_FOR_TEXT} for a question "
            f"is past the {what} of {limit:,}."
        )
        fixes = [f"Raise prompt.max_prompt_len to {needed:,}"] if needed <= (context or needed) else []
        fixes += [f"Lower prompt.image_size to {largest}"] if largest else []
        fixes += ["Lower prompt.images"] if target.images > 1 else []
        key = next(
            (key for key in ("prompt.image_size", "prompt.max_prompt_len") if verdicts.recipe.get(key)), "target.device"
        )
        verdicts.refuse(key, message, either(fixes or ["Use another model"]))
    fits = "any image fits" if largest == "any" else f"the largest square that fits is {largest}"
    return (
        f"{tokens + between:,} for {target.images} x {target.typical_image} + {template:,} for the template + "
        f"{limit - tokens - between - template:,} left for text = {limit:,}; {fits}"
    )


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
    size, crop = settings.preprocessor.get("size"), settings.preprocessor.get("crop_size")
    changes = {"size": {"shortest_edge": size}} if isinstance(size, int) else {}
    changes |= {"crop_size": {"height": crop, "width": crop}} if isinstance(crop, int) else {}
    return token_budget.with_changes(settings, changes)
