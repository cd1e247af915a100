"""The facts of a model in the generic form. A build learns them from its processor, and config.json records them."""

import re
from dataclasses import asdict, dataclass, field
from typing import Any

from vlmconvert.families._settings import UnusableValue, Values
from vlmconvert.families._size import Size
from vlmconvert.families.generic.carriers import RAW, THREE_AXES, Carrier
from vlmconvert.families.generic.cutting import Cutting, View
from vlmconvert.families.generic.fixed import FixedSize
from vlmconvert.families.generic.native import Native, NativeOrTiles, WithinArea, WithinEdge
from vlmconvert.families.generic.pinpoints import ByPinpoints
from vlmconvert.families.generic.tiles import ByLeastScaling, ByLongestEdge, ByNearestAspect

CARRIED = "carried"
"""The key of config.json with these facts."""
IMAGE_LIMITS = "image_limits"
"""The key of config.json with the image settings that a build has changed."""
KEEPS_F16_CACHE = "keeps_f16_cache"
"""Marks a language graph whose KV cache stays in 16 bits when its weights are compressed."""
CUTTINGS: tuple[type[Cutting], ...] = (
    *(ByPinpoints, ByLongestEdge, NativeOrTiles, ByNearestAspect, ByLeastScaling),
    *(WithinArea, WithinEdge, FixedSize),
)
_FILE = "config.json"


@dataclass(frozen=True)
class Packing:
    """How the processor hands pixels to the model."""

    shapes: dict[str, list[int]] = field(default_factory=dict)
    """Of each of its outputs, for one image."""
    patch_axes: str = ""
    """For flat patches, the order within one: c for colour, t for frame, h and w."""
    in_lines: bool = False
    """The patches go line by line, and not by the squares that become one token."""
    in_bf16: bool = False


@dataclass(frozen=True)
class Frame:
    """How an image stands in a prompt."""

    placeholder: str = ""
    """What the chat template writes for it."""
    before: str = ""
    row_token: str = ""
    after: str = ""
    spare_token: str = ""
    """One that no prompt holds. GenAI needs a token for video."""
    separators: dict[str, list[list[int]]] = field(default_factory=dict)
    """By grid, each token between the features: the number of features before it, and its id."""
    line_end: list[int] = field(default_factory=list)
    """The ids between two lines of features."""
    marks: list[str] = field(default_factory=list)
    """The special tokens among all these."""

    @property
    def gap(self) -> str:
        """What goes between two images that touch. GenAI would mix their rows up."""
        return "" if self.before or self.after else "\n"

    def with_gaps(self, prompt: str) -> str:
        placeholder = re.escape(self.placeholder)
        return re.sub(f"(?<={placeholder})(?={placeholder})", self.gap, prompt)

    @property
    def separator_ids(self) -> list[int]:
        return sorted({*self.line_end, *(id for entries in self.separators.values() for _, id in entries)})


@dataclass(frozen=True)
class Carried:
    model_type: str
    image_settings: dict[str, Any]
    """The image processor's with its defaults, and under `processor` those of the processor around it."""
    kind: str
    variant: str = ""
    tile_rows: int = 0
    patch_edge: int = 0
    has_three_axes: bool = False
    has_convolutions: bool = False
    """Some language layers keep their last inputs, and no keys and values."""
    feature_levels: int = 0
    """How many language layers get features of their own from an image. They travel beside its embeddings."""
    packing: Packing = field(default_factory=Packing)
    frame: Frame = field(default_factory=Frame)

    @property
    def carrier(self) -> Carrier:
        return THREE_AXES if self.has_three_axes else RAW

    @property
    def cutting(self) -> Cutting:
        kind = next(kind for kind in CUTTINGS if kind.name == self.kind)
        return kind(self.settings_with({}), self.variant)

    def settings_with(self, changes: dict[str, Any]) -> Values:
        return Values(_FILE, self.image_settings | changes)

    def separators_in(self, view: View) -> list[list[int]]:
        """Each as the number of features before it, and its id."""
        cutting = self.cutting
        if isinstance(cutting, Native):
            cells = cutting.cells(view)
            return [[line * cells.width, id] for line in range(1, cells.height) for id in self.frame.line_end]
        return self.frame.separators.get(str(view.grid), [])

    def rows(self, size: Size, view: View) -> int:
        """All that the vision graph puts out."""
        return int(self.cutting.features(size, view, self.tile_rows) + len(self.separators_in(view)))

    def as_json(self) -> dict[str, Any]:
        return asdict(self)


def carried_from(data: Any) -> Carried:
    """Raises UnusableValue."""
    try:
        carried = Carried(**data | {"packing": Packing(**data["packing"]), "frame": Frame(**data["frame"])})
        frame = carried.frame
        "".join([carried.model_type, frame.placeholder, frame.before, frame.row_token, frame.after, *frame.marks])
        cutting = carried.cutting
        size = Size(448, 448)
        carried.rows(size, cutting.view(size, cutting.limits(cutting.values)))
    except (TypeError, KeyError, AttributeError, StopIteration, ArithmeticError, ValueError) as error:
        raise UnusableValue(_FILE, CARRIED, data, "as this or an earlier release of vlmconvert wrote it") from error
    return carried
