"""Choose a build's passes: those that concern the model, less those that the recipe switches off."""

from dataclasses import dataclass, replace

from vlmconvert.core.errors import did_you_mean
from vlmconvert.core.wording import listed, shortened
from vlmconvert.families import Family, Settings, Values, family_of
from vlmconvert.modeldir.files import CONFIG
from vlmconvert.modeldir.model import PASSES_OFF
from vlmconvert.modeldir.patch_positions import BUILT_IN
from vlmconvert.modeldir.target import Target

from ..passes import PASSES, passes_for
from ..passes.model import ChosenPass
from ..source.model import Source
from .verdicts import Verdicts


@dataclass(frozen=True)
class _Planned:
    family: Family
    settings: Settings
    target: Target


def plan_passes(source: Source, target: Target, verdicts: Verdicts) -> tuple[Source, tuple[ChosenPass, ...]]:
    """The source's config then names the passes that are off, for the reference and for later checks."""
    # A directory that was built without a pass stays so, unless the recipe switches it on.
    inherited = dict.fromkeys(map(str, Values(CONFIG, source.config).items(PASSES_OFF)), False)
    stated = inherited | verdicts.recipe.passes
    found = {each.name: each for each in passes_for(_Planned(source.family, source.settings(False), target))}
    names = [each.name for each in PASSES]
    off = []
    for name, is_on in stated.items():
        key = f"passes.{name}"
        if name not in names:
            fix = did_you_mean(name, names) or f"The passes are {listed(names)}."
            verdicts.refuse(key, f"There is no pass {shortened(name)!r}.", fix)
        elif name == BUILT_IN and not is_on and source.carried and family_of(source.model_type).patch_positions:
            message = "Only optimum-intel's export can have the wrong positions of transformers 4.57."
            verdicts.refuse(key, message, "Set target.runtime: optimum.")
        elif name not in found:
            verdicts.note(f"{key} has no effect, since that pass does not concern this model.")
        elif not is_on:
            off.append(name)
    config = {key: value for key, value in source.config.items() if key != PASSES_OFF}
    if off:
        config[PASSES_OFF] = sorted(off)
    return replace(source, config=config), tuple(chosen for name, chosen in found.items() if name not in off)
