"""Image sizes against a number of tokens."""

import bisect
from dataclasses import dataclass, replace
from typing import Any

from vlmconvert.families import ImageLayout, Imaging, Settings, Size, Values
from vlmconvert.modeldir.target import Target

ROOM_FOR_TEXT = 32
"""The least that a prompt must leave for its question."""
PHONE_PHOTO = Size(4032, 3024)
# Tile counts peak at different aspects in each family, and small images are scaled up in some.
_ASPECTS = ((1, 1), (4, 3), (3, 2), (16, 9), (2, 1), (3, 1), (4, 1), (6, 1))
ASSORTED_SIZES = tuple(
    size
    for short in (224, 448, 1000, 3024)
    for long, unit in _ASPECTS
    for size in (Size(short * long // unit, short), Size(short, short * long // unit))
)


def layouts_for(imaging: Imaging, settings: Settings, size: Size, images: int) -> list[ImageLayout]:
    assert imaging.layout
    return [imaging.layout(settings, size, index) for index in range(images)]


def estimated_tokens(imaging: Imaging, layout: ImageLayout) -> int:
    """Rows and markers, for when no tokenizer is at hand. Each marker, number and line end counts as one."""
    markers = layout.text.count("<") + layout.text.count("\n") + layout.text_tokens
    return layout.rows + markers + len(imaging.genai_suffix)


def genai_difference(imaging: Imaging, settings: Settings, size: Size) -> str | None:
    """Says so if GenAI's own code gives such an image another number of tokens than the maker's processor."""
    if not settings.genai:
        return None
    theirs = layouts_for(imaging, settings, size, 1)[0].rows
    makers = layouts_for(imaging, replace(settings, genai=False), size, 1)[0].rows
    if theirs == makers:
        return None
    return f"GenAI gives an image of {size} {theirs:,} tokens, where the maker's processor gives it {makers:,}."


def assorted_layouts(imaging: Imaging, settings: Settings) -> dict[Size, ImageLayout]:
    """The layouts of those assorted sizes that the family accepts."""
    layouts = {}
    for size in ASSORTED_SIZES:
        try:
            layouts[size] = layouts_for(imaging, settings, size, 1)[0]
        except ValueError:
            continue
    return layouts


def costliest(imaging: Imaging, settings: Settings) -> tuple[Size, int]:
    """The size that takes the most tokens, and how many. A phone photo wins a tie."""
    costs = {size: estimated_tokens(imaging, layout) for size, layout in assorted_layouts(imaging, settings).items()}
    return max(costs.items(), key=lambda entry: (entry[1], entry[0] == PHONE_PHOTO), default=(PHONE_PHOTO, 0))


def largest_square(imaging: Imaging, settings: Settings, tokens: int) -> str | None:
    if costliest(imaging, settings)[1] <= tokens:
        return "any"
    edges = range(28, 8193)

    def cost(edge: int) -> int:
        return estimated_tokens(imaging, layouts_for(imaging, settings, Size(edge, edge), 1)[0])

    fitting = bisect.bisect_right(edges, tokens, key=cost)
    return str(Size(edges[fitting - 1], edges[fitting - 1])) if fitting else None


def photo_size(imaging: Imaging, settings: Settings) -> str | None:
    """The size in which the encoder sees a phone's photo."""
    pixels = layouts_for(imaging, settings, PHONE_PHOTO, 1)[0].pixels
    return str(pixels) if pixels else None


def what_fits(largest: str | None, photo: str | None) -> str:
    """In words, from `largest_square` and `photo_size`."""
    if largest is None:
        return "no image fits"
    if largest != "any":
        return f"the largest square that fits is {largest}"
    return f"a photo of {PHONE_PHOTO} is seen as {photo}" if photo else "an image of any size fits"


def with_changes(settings: Settings, changes: dict[str, Any]) -> Settings:
    values = settings.preprocessor
    return replace(settings, preprocessor=Values(values.file, {**values.data, **changes}))


def cap_within(imaging: Imaging, settings: Settings, target: Target, limit: int) -> dict[str, Any] | None:
    """A cap for the target's images within `limit` tokens, which leaves an eighth of them for text if it can."""
    stated = layouts_for(imaging, settings, target.typical_image, 1)[0]
    for room in (max(limit // 8, ROOM_FOR_TEXT), ROOM_FOR_TEXT):
        changes = cap_for(imaging, settings, (limit - room) // max(1, target.images))
        if changes is None:
            continue
        capped = layouts_for(imaging, with_changes(settings, changes), target.typical_image, 1)[0]
        if capped.rows >= stated.rows or not (imaging.keeps_size and target.image_size) or room == ROOM_FOR_TEXT:
            return changes
    return None


def cap_for(imaging: Imaging, settings: Settings, tokens: int) -> dict[str, Any] | None:
    """The mildest preprocessor change that keeps any image within `tokens`. None if there is none."""
    if costliest(imaging, settings)[1] <= tokens:
        return {}
    layout = layouts_for(imaging, settings, Size(448, 448), 1)[0]
    rows_allowed = tokens - (estimated_tokens(imaging, layout) - layout.rows)
    if rows_allowed < 4:
        return None
    for changes in imaging.caps(settings, rows_allowed):
        if costliest(imaging, with_changes(settings, changes))[1] <= tokens:
            return changes
    return None


@dataclass(frozen=True)
class PromptLimit:
    tokens: int
    is_stated: bool
    """False where it is the model's context length, which cannot be raised."""

    @property
    def name(self) -> str:
        return "prompt limit" if self.is_stated else "context length"


def prompt_limit(stated: int | None, context_length: int | None) -> PromptLimit | None:
    """The smaller of the two."""
    if stated and stated <= (context_length or stated):
        return PromptLimit(stated, is_stated=True)
    return PromptLimit(context_length, is_stated=False) if context_length else None


def resolution_settings(imaging: Imaging, settings: Settings) -> dict[str, Any]:
    """Those of the preprocessor's settings that a cap may have changed, as the source reads them."""
    caps = [*imaging.caps(settings, ROOM_FOR_TEXT), imaging.tile_cap(settings, 1) if imaging.tile_cap else {}]
    keys = {key for cap in caps for key in cap}
    stated = {key: value for key, value in settings.preprocessor.data.items() if key in keys and value is not None}
    return stated | imaging.turned_grids(settings) if imaging.turned_grids and settings.has_genai_layout else stated
