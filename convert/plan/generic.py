"""Decide whether a source goes to the generic exporter, and ask its processor for the facts that this needs."""

import tempfile
from dataclasses import asdict, replace
from pathlib import Path

from packaging.version import InvalidVersion, Version

from vlmconvert.core import cache_entries
from vlmconvert.core.cache_keys import cache_key
from vlmconvert.core.errors import UsageError
from vlmconvert.core.hashes import sha256_of
from vlmconvert.core.toolchains import Toolchain, choose_toolchain, provide
from vlmconvert.core.upstream import exportable_model_types
from vlmconvert.core.wording import shortened
from vlmconvert.core.worker_failure import WorkerFailure
from vlmconvert.core.workers import run_worker
from vlmconvert.families import GENERIC_TRANSFORMERS, Role, carried_from
from vlmconvert.kinds import Runtime
from vlmconvert.modeldir.files import CONFIG
from vlmconvert.modeldir.patch_positions import BUILT_IN
from vlmconvert.runtime.known_errors import gist

from ..generic.survey_job import Survey, survey
from ..recipe.model import Recipe
from ..source.gathering import gather_small
from ..source.model import Source
from .verdicts import Verdicts


def takes_generic_form(source: Source, verdicts: Verdicts) -> bool:
    family = source.family
    recipe = verdicts.recipe
    if source.is_openvino:
        return False
    if not family.known:
        return source.model_type not in exportable_model_types()
    if recipe.target.runtime:
        return family.generic_form != "none" and recipe.target.runtime != Runtime.OPTIMUM
    return family.generic_form == "default" and not _asks_for_optimums_graphs(recipe)


def _asks_for_optimums_graphs(recipe: Recipe) -> bool:
    encoder = recipe.submodels.get(Role.VISION)
    has_static_tiles = bool(encoder and encoder.static and recipe.prompt.tiles != 1)
    has_onnx = any(stated.onnx for stated in recipe.submodels.values())
    return has_static_tiles or has_onnx or recipe.passes.get(BUILT_IN) is False


def generic_toolchain(source: Source, verdicts: Verdicts) -> Toolchain:
    """A model that a later release has saved may be unknown to ours."""
    version = verdicts.recipe.toolchain.transformers
    if version and not GENERIC_TRANSFORMERS.allows(version):
        verdicts.note(f"toolchain.transformers has no effect, since the generic exporter needs {GENERIC_TRANSFORMERS}.")
        version = None
    if version is None and not source.family.known and _saved_with(source) > Version(GENERIC_TRANSFORMERS.pin):
        version = str(_saved_with(source))
    return choose_toolchain(replace(source.family, transformers=GENERIC_TRANSFORMERS), version)


def _saved_with(source: Source) -> Version:
    try:
        return Version(Version(str(source.config.get("transformers_version"))).base_version)
    except InvalidVersion:
        return Version("0")


def in_generic_form(source: Source, toolchain: Toolchain, verdicts: Verdicts) -> Source:
    """Raises UsageError for a model that cannot work."""
    if source.template == source.family.default_template:
        source = replace(source, template=source.family.generic_template)
    found = _surveyed(source, toolchain)
    if found.obstacle:
        fix = "Use target.runtime: optimum." if source.family.known else "`vlmconvert recipes` lists models that work."
        raise UsageError(f"{_named(source)}, cannot be converted for GenAI, because {found.obstacle}.", fix)
    source = replace(source, carried=carried_from(found.facts))
    text = source.config.get("text_config")
    if found.context and isinstance(text, dict):
        verdicts.note(f"The graphs follow the source for {found.context:,} tokens, so that is the context length.")
        source = replace(source, context_length=found.context)
    return source


def _named(source: Source) -> str:
    return f"{source.model.name}, a {shortened(source.model_type)} model"


def _surveyed(source: Source, toolchain: Toolchain) -> Survey:
    packages = provide(toolchain)
    with tempfile.TemporaryDirectory() as work:
        folder = Path(work, "source")
        gather_small(source, source.config, folder, toolchain)
        hashes = {path.name: sha256_of(path) for path in folder.iterdir() if path.name != CONFIG}
        key = cache_key("survey", [survey], hashes, source.config, toolchain.pins)
        if known := cache_entries.recall(key):
            return Survey(**known)
        try:
            found = run_worker(survey, folder, packages=packages)
        except WorkerFailure as failure:
            message = f"transformers {toolchain.transformers} cannot use the config or processor of {_named(source)}"
            fix = "Restore the files from the maker's model, or name another release as toolchain.transformers."
            raise UsageError(f"{message}: it {gist(str(failure))}.", fix) from failure
    cache_entries.store(key, f"the form of {source.model_type}", [], asdict(found))
    return found
