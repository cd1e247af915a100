"""From a valid recipe to a plan, with no weight download and no torch."""

import contextlib
import copy
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from vlmconvert.core.errors import UsageError
from vlmconvert.core.repository import Folder
from vlmconvert.core.toolchains import OLDEST_OPENVINO, Toolchain, choose_toolchain
from vlmconvert.core.wording import byte_size, listed
from vlmconvert.families import Family, Role, UnusableValue, Values
from vlmconvert.kinds import AUTO, FLOATS, INDEX_TYPES, Checks, Device, Engine, Runtime
from vlmconvert.modeldir.corrections import wrong_in_runtime
from vlmconvert.modeldir.files import ADAPTER_CONFIG
from vlmconvert.modeldir.support import support_gap
from vlmconvert.modeldir.target import Target, release, resolve_target
from vlmconvert.runtime.compiler.choosing import GET_A_COMPILER, without_compiler

from ..recipe.model import REVISION_KEYS, Recipe
from ..recipe.reading import in_schema_order
from ..source.formats import NAME_THE_ORIGINAL
from ..source.inspecting import inspect_source
from ..source.model import Source
from ..source.onnx_submodel import onnx_files
from .compression import SubmodelPlan
from .fit_samples import plan_fit_samples
from .generating import Generating
from .generic import generic_toolchain, in_generic_form, takes_generic_form
from .image_memory import plan_image_memory
from .model import Plan
from .needs import estimate_needs, memory_notes, with_layerwise
from .passes import plan_passes
from .prompt import plan_budget, plan_thinking, plan_tiles
from .proof import needs_proof
from .quality import plan_quality
from .submodels import plan_static, plan_submodels
from .verdicts import Verdicts


def make_plan(recipe: Recipe, checks: str | None = None, engine: str = AUTO) -> Plan:
    level = _checks(recipe, checks)
    verdicts = Verdicts(recipe)
    source = plan_thinking(inspect_source(recipe), verdicts)
    if takes_generic_form(source, verdicts):
        toolchain = generic_toolchain(source, verdicts)
        source = in_generic_form(source, toolchain, verdicts)
    else:
        toolchain = _toolchain(source.family, verdicts)
    with _usable_settings(source):
        source = plan_tiles(source, verdicts)
    target = resolve_target(Values(recipe.name, recipe.data), source.family)
    target, submodels = plan_static(source.family, target, plan_submodels(source, target, verdicts), verdicts)
    _judge_npus(target, verdicts)
    precompiles = _precompiles(target, verdicts)
    _judge_target(source.family, target, all(part.static for part in submodels), verdicts)
    with _usable_settings(source):
        if cause := wrong_in_runtime(source.family, source.settings(False), target):
            verdicts.refuse("target.runtime", f"{cause}, so answers about images would be wrong.", "Use genai or ovms.")
        source, passes = plan_passes(source, target, verdicts)
        speedups = tuple(chosen.name for chosen in passes if chosen.definition.is_speedup)
        source = plan_image_memory(Generating(source, submodels, target, speedups), verdicts)
        budget, shipped = plan_budget(source, target, passes, verdicts)
    searching = [part.submodel.name for part in submodels if part.ladder]
    calibrates = any(part.may_calibrate or part.may_fit for part in submodels)
    quality = plan_quality(source, verdicts, searching, compares=level == Checks.QUALITY, calibrates=calibrates)
    chosen_engine = _engine(engine, source, submodels, verdicts)
    language = next(part for part in submodels if part.submodel.role == Role.LANGUAGE)
    fit_samples = plan_fit_samples(source, recipe, target, shipped, quality) if language.may_fit else None
    needs = with_layerwise(estimate_needs(source, submodels, level, chosen_engine), source, language, fit_samples)
    with _usable_settings(source):
        needs = Generating(source, submodels, target, speedups).added_to(needs, shipped, quality, level)
    if engine == AUTO and chosen_engine == Engine.STREAM and not source.family.is_proven and not source.carried:
        whole = byte_size(estimate_needs(source, submodels, level, Engine.OPTIMUM).memory)
        verdicts.note(f"Streaming is untested for this family. If it fails, the optimum engine takes about {whole}.")
    if target.memory and (weights := sum(needs.output.values())) > target.memory:
        message = f"The weights alone take about {byte_size(weights)}, and the device has {byte_size(target.memory)}."
        verdicts.refuse("target.memory", message, "Use smaller weight formats or a smaller model.")
    verdicts.raise_if_refused()

    source = source.stamped(file for part in submodels if part.onnx for file in onnx_files(part.onnx))
    resolved, local = _resolved(recipe, source, target, toolchain, submodels)
    local |= quality.local
    resolved = in_schema_order(quality.resolved(resolved))
    # Each file, since a link may lead elsewhere.
    read = [repo.path / file for repo, files in source.needed if isinstance(repo, Folder) for file in files]
    read += [path for sample in quality.own_samples for path in sample.images]
    return Plan(
        name=recipe.name,
        source=source,
        target=target,
        toolchain=toolchain,
        submodels=submodels,
        passes=passes,
        precompiles=precompiles,
        trust_remote_code=recipe.source.trust_remote_code,
        checks=level,
        engine=chosen_engine,
        may_fall_back=engine == AUTO,
        quality=quality,
        fit_samples=fit_samples,
        needs=needs,
        budget=budget,
        notes=(*_source_notes(source, recipe), *verdicts.notes, *memory_notes(needs)),
        resolved_recipe=resolved,
        local_keys=tuple(local),
        local_paths=(*local.values(), *read),
    )


@contextlib.contextmanager
def _usable_settings(source: Source) -> Iterator[None]:
    try:
        yield
    except UnusableValue as error:
        raise UsageError(f"In {error.file} of {source.model.name}, {error}.", "Restore the file.") from error


def _checks(recipe: Recipe, asked: str | None) -> Checks:
    if not asked:
        return Checks.QUALITY if "quality" in recipe.data else Checks.RUN
    if asked not in tuple(Checks):
        raise UsageError(f"{asked!r} is not a level of checks.", f"Choose {listed(Checks, 'or')}.")
    return Checks(asked)


def _engine(asked: str, source: Source, submodels: tuple[SubmodelPlan, ...], verdicts: Verdicts) -> Engine:
    if asked not in (AUTO, *Engine):
        raise UsageError(f"{asked!r} is not an engine.", f"Choose {listed((AUTO, *Engine), 'or')}.")
    types = {tensor.dtype.checkpoint_name for tensor in source.tensors if tensor.dtype not in (*FLOATS, *INDEX_TYPES)}
    is_scattered = not source.adapter and any(tensor.offset is None for tensor in source.tensors)
    obstacles = {
        "an OpenVINO directory is already traced": source.is_openvino,
        "the checkpoint is a .bin that does not hold each tensor's bytes in order": is_scattered,
        f"the checkpoint has tensors in {listed(sorted(types))}": types,
        "a submodel comes from ONNX": any(part.onnx for part in submodels),
        "the family's submodels are not known": not source.family.known,
    }
    reason = next((reason for reason, applies in obstacles.items() if applies), None)
    if source.stored.packing and (reason or asked == Engine.OPTIMUM):
        message = f"Only the stream engine keeps the values of a quantized source{f', and {reason}' if reason else ''}."
        raise UsageError(message, NAME_THE_ORIGINAL if reason else "Leave --engine out.")
    if reason and asked == Engine.STREAM:
        raise UsageError(f"The weights cannot be streamed, because {reason}.", "Leave --engine out.")
    if reason and asked == AUTO and not source.is_openvino:
        verdicts.note(f"The optimum engine is used, because {reason}.")
    return Engine.OPTIMUM if reason or asked == Engine.OPTIMUM else Engine.STREAM


def _judge_target(family: Family, target: Target, static: bool, verdicts: Verdicts) -> None:
    if gap := support_gap(family, target, static=static):
        stated = verdicts.recipe.target
        key = "runtime_version" if stated.runtime_version else "runtime" if stated.runtime else "device"
        if gap.severity != "error":
            verdicts.note(gap.message)
        else:
            verdicts.refuse(f"target.{key}", gap.message, gap.fix)
    elif (release(target.runtime_version or "") or OLDEST_OPENVINO) < OLDEST_OPENVINO:
        oldest = "{}.{}".format(*OLDEST_OPENVINO)
        verdicts.refuse(
            "target.runtime_version", f"Builds for releases before {oldest} are not supported.", "Upgrade the runtime."
        )


def _judge_npus(target: Target, verdicts: Verdicts) -> None:
    if lacking := without_compiler(target.npus):
        message = f"This machine has no NPU compiler for {listed(lacking)}."
        verdicts.refuse("target.npu", message, f"{GET_A_COMPILER} Or leave target.npu out, to build without compiling.")
    if verdicts.recipe.target.npu and not target.npus:
        message = f"target.npu has no effect on the {target.device.plugin}."
        if verdicts.recipe.is_variant:  # another variant may be for the NPU
            verdicts.note(message)
        else:
            verdicts.refuse("target.npu", message, "Set target.device to npu, or leave target.npu out.")


def _precompiles(target: Target, verdicts: Verdicts) -> bool:
    key = "target.precompile"
    if not verdicts.recipe.target.precompile:
        return False
    if target.device != Device.NPU:
        verdicts.note(f"{key} has no effect on the {target.device.plugin}.")
        return False
    if not target.npus:
        verdicts.refuse(key, "A blob is made for one NPU generation.", "Name it, as with `target.npu: lunar-lake`.")
    if target.runtime != Runtime.GENAI:
        verdicts.refuse(key, f"Only GenAI loads a blob, and the runtime is {target.runtime}.", "Leave the key out.")
    return True


def _toolchain(family: Family, verdicts: Verdicts) -> Toolchain:
    recipe = verdicts.recipe
    version = recipe.toolchain.transformers
    packages = recipe.toolchain.packages or []
    if version and not family.transformers.allows(version):
        message = f"optimum-intel exports {family.title} with transformers {family.transformers}, not {version}."
        verdicts.refuse("toolchain.transformers", message, "Leave the key out, and the right release is chosen.")
    if packages and not recipe.source.trust_remote_code:
        message = "These packages would run on this machine, and only a model's remote code needs them."
        verdicts.refuse("toolchain.packages", message, "Remove them, or set source.trust_remote_code: true.")
    return choose_toolchain(family, version, packages)


def _source_notes(source: Source, recipe: Recipe) -> list[str]:
    notes = list(source.notes)
    family = source.family
    if family.imaging is None or family.imaging.layout is None:
        notes.append(
            f"vlmconvert does not know the image preprocessing of {family.title}, so it gets the general checks only."
        )
    if needs_proof(source):
        notes.append("The generic exporter converts it, so the build first compares its graphs with the source.")
    if borrowed := [file for file, repository in source.small_files.items() if repository is source.base]:
        notes.append(f"The base supplies {listed(borrowed)}.")
    if ADAPTER_CONFIG in source.model.sizes and not source.adapter:
        notes.append("The folder also holds an adapter. It is merged only if source.adapter names that folder.")
    adapter = source.adapter.repository if source.adapter else None
    if beside := [file for file, repository in source.small_files.items() if repository is adapter]:
        notes.append(f"The adapter's folder supplies {listed(beside)}.")
    if licences := source.licence_files:
        notes.append(f"The output includes the source's {listed(licences, most=20)}.")
    if family.remote_code and not source.is_openvino:
        notes.append("The Python code that comes with the model will run.")
    if source.model.commit is None and recipe.source.model.revision not in (None, "main"):
        notes.append("source.revision has no effect on a folder.")
    return notes


def _resolved(
    recipe: Recipe, source: Source, target: Target, toolchain: Toolchain, submodels: tuple[SubmodelPlan, ...]
) -> tuple[dict[str, Any], dict[str, Path]]:
    """The recipe that builds the same bytes anywhere, and the local paths that it leaves out."""
    data = copy.deepcopy(recipe.data)
    local = {}
    repositories = {
        "model": (recipe.source.model, source.model),
        "base": (recipe.source.base, source.base),
        "adapter": (recipe.source.adapter, source.adapter.repository if source.adapter else None),
    }
    data["source"] = {}
    for key, (location, repository) in repositories.items():
        if repository and repository.commit:
            data["source"] |= {key: repository.name, REVISION_KEYS[key]: repository.commit}
        elif location:
            local[location.key] = location.path
    data["source"]["trust_remote_code"] = recipe.source.trust_remote_code
    data["target"]["runtime"] = target.runtime.value
    if not target.npus:
        data["target"].pop("npu", None)
    data["toolchain"] = {**data.get("toolchain", {}), "transformers": toolchain.transformers}
    lengths = {"max_prompt_len": target.max_prompt_len, "min_response_len": target.min_response_len}
    data["prompt"] |= {key: length for key, length in lengths.items() if length}
    data["submodels"] = {
        plan.submodel.name: data["submodels"][plan.submodel.name] if plan.ladder else plan.as_recipe()
        for plan in submodels
    }
    local |= {f"submodels.{plan.submodel.name}.onnx": plan.onnx for plan in submodels if plan.onnx}
    return data, local
