"""The quality floors that a recipe states, and that the manifest's figures do not show to be met."""

from vlmconvert.core.wording import listed
from vlmconvert.modeldir.manifest import Manifest

_ROUNDING = 0.00005  # of the figures in a manifest


def unchecked_floors(manifest: Manifest) -> list[str]:
    """Each as its key and its value. The floor `min_X` or `max_X` bounds the figure `X`."""
    stated = manifest.recipe.get("quality")
    figures = manifest.checks.get("quality")
    if not isinstance(stated, dict):
        return []
    unchecked = []
    for key, floor in stated.items():
        side, _, measure = key.partition("_")
        figure = figures.get(measure) if isinstance(figures, dict) else None
        if side in ("min", "max") and floor is not None and not _meets(figure, side, floor):
            unchecked.append(f"{key} {floor}")
    return unchecked


def _meets(figure: object, side: str, floor: object) -> bool:
    if not isinstance(figure, int | float) or not isinstance(floor, int | float):
        return False
    return figure >= floor - _ROUNDING if side == "min" else figure <= floor + _ROUNDING


def floor_warnings(manifest: Manifest) -> list[str]:
    if not (floors := unchecked_floors(manifest)):
        return []
    return [
        f"The recipe's quality floor ({listed(floors)}) was not checked on these files, and the card says so. "
        "To check it, build for this target with --checks quality."
    ]
