"""The submodels that each correction concerns."""

from vlmconvert.families._facts import Role
from vlmconvert.kinds import Correction

_SUBMODELS: dict[Correction, tuple[str, ...]] = {
    Correction.LEARNED_POSITIONS: ("merger", Role.VISION, "vision_embeddings_pos"),
    Correction.TILE_ORDER: ("vision_projection",),
    Correction.SEVERAL_IMAGES: (Role.VISION,),
    Correction.TABLE_ORDER: (Role.VISION,),
    Correction.GRID_ORDER: (),
    Correction.SERVED_PROMPT: (),
}


def submodels_of(correction: Correction) -> tuple[str, ...]:
    """Those whose graphs it edits."""
    return _SUBMODELS.get(correction, (Role.LANGUAGE,))
