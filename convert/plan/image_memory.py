"""Keep the largest image within the device's memory, for a family whose tokens grow with an image's pixels."""

import bisect
from dataclasses import replace

from vlmconvert.core.wording import byte_size
from vlmconvert.modeldir import token_budget
from vlmconvert.modeldir.token_budget import PHONE_PHOTO

from ..source.model import Source
from .generating import Generating
from .prompt import as_exported
from .verdicts import Verdicts

LAPTOP_MEMORY = 16_000_000_000
_SHARE_FOR_AN_IMAGE = 0.4
"""The rest is for the weights, the system and the estimate's error."""
_LIMITS = range(1024, 32768, 256)
"""In tokens. A page can hardly be read with fewer."""


def plan_image_memory(generating: Generating, verdicts: Verdicts) -> Source:
    """Write a cap into the source's image settings. A stated size or prompt limit is the user's own choice of one."""
    source = generating.source
    target = generating.target
    imaging = source.family.imaging
    if not (imaging and imaging.layout and imaging.keeps_size) or target.image_size or target.max_prompt_len:
        return source
    settings = as_exported(source.settings(target.genai))
    memory = target.memory or LAPTOP_MEMORY

    def photo_bytes(tokens: int) -> int:
        capped = token_budget.with_changes(settings, token_budget.cap_for(imaging, settings, tokens) or {})
        return generating.for_one_image(capped, PHONE_PHOTO)

    whole = generating.for_one_image(settings, PHONE_PHOTO)
    if whole <= _SHARE_FOR_AN_IMAGE * memory:
        return source
    fitting = bisect.bisect_right(_LIMITS, _SHARE_FOR_AN_IMAGE * memory, key=photo_bytes)
    changes = token_budget.cap_for(imaging, settings, _LIMITS[max(0, fitting - 1)])
    if not changes:
        return source
    seen = token_budget.photo_size(imaging, token_budget.with_changes(settings, changes))
    verdicts.note(
        f"A photo of {PHONE_PHOTO} would take about {byte_size(whole)} beside the weights, so the preprocessor scales "
        f"it to {seen} for a device with {byte_size(memory)}. To keep more, state target.memory or prompt.image_size."
    )
    return replace(source, image_changes=source.image_changes | changes)
