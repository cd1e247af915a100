"""What a card may say about building its files again."""

from vlmconvert.core.wording import listed
from vlmconvert.kinds import AUTO
from vlmconvert.modeldir.manifest import Manifest

from ..plan.compression import METHODS
from .floors import unchecked_floors


def rebuild_claim(manifest: Manifest) -> str:
    """The sentences that lead to the command."""
    limits = []
    if manifest.changed:
        changed = listed(manifest.changed, most=6)
        limits.append(f"After the build, {changed} changed, so the recipe may not give exactly these files.")
    if manifest.local_keys:
        limits.append(f"The build read local files ({listed(manifest.local_keys)}), which are not published.")
    if _may_calibrate(manifest):
        limits.append("Calibration can give slightly different weights on another processor.")
    if limits:
        return " ".join([*limits, "This command runs the recipe:"])
    return "This command builds it again, with the library versions that the manifest lists:"


def rebuild_command(manifest: Manifest) -> str:
    words = ["vlmconvert build vlmconvert.json -o rebuilt", *(f"--set {key}=PATH" for key in manifest.local_keys)]
    if unchecked_floors(manifest) and not any(part.get("weights") == AUTO for part in _submodels(manifest)):
        words.append("--checks run")  # the floor might fail the build
    return " ".join(words)


def _submodels(manifest: Manifest) -> list[dict[str, object]]:
    section = manifest.recipe.get("submodels")
    return [part for part in section.values() if isinstance(part, dict)] if isinstance(section, dict) else []


def _may_calibrate(manifest: Manifest) -> bool:
    settings = (*METHODS, "layerwise", "sensitivity", "activations")
    return any(part.get("weights") == AUTO or any(map(part.get, settings)) for part in _submodels(manifest))
