"""`inspect`: what a directory is, read from its small files. Nothing is loaded."""

import contextlib
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from vlmconvert.api.run import settings_explained
from vlmconvert.core.errors import UsageError
from vlmconvert.core.front_matter import licence_in
from vlmconvert.core.progress import Progress, silent
from vlmconvert.families import Family, Role, UnusableValue
from vlmconvert.ir.graph import Graph
from vlmconvert.ir.weights import weights_of
from vlmconvert.kinds import FOUR_BITS, Device, Runtime
from vlmconvert.modeldir.blobs import precompiled_for
from vlmconvert.modeldir.directory import Blocked, ModelDirectory, open_directory
from vlmconvert.modeldir.files import TOKENIZER, is_submodel_file
from vlmconvert.modeldir.licences import is_licence_file
from vlmconvert.modeldir.model import Model, model_for
from vlmconvert.modeldir.rotation import is_rotated
from vlmconvert.modeldir.static_set import StaticShapes, has_static_graphs, read_shapes, static_submodels
from vlmconvert.modeldir.token_budget import PHONE_PHOTO
from vlmconvert.validators.engine import chosen_codes, examine
from vlmconvert.validators.options import Options
from vlmconvert.validators.rules import RULES

T = TypeVar("T")

# The rules that start no worker and read no weights.
_FILE_RULES = chosen_codes([rule.code for rule in RULES if not rule.needs], ignore=["FILE009", "FILE010", "FILE012"])
_VERSIONS = {
    "openvino": "Runtime_version",
    "optimum-intel": "optimum/optimum_intel_version",
    "transformers": "optimum/transformers_version",
    "torch": "optimum/pytorch_version",
    "nncf": "nncf/version",
}


@dataclass(frozen=True)
class InspectedSubmodel:
    name: str
    format: str
    group_size: int | None
    """Of most of its 4-bit weights; -1 for channel-wise."""
    size: int
    static: bool


@dataclass(frozen=True)
class Limits:
    context_length: int | None
    max_prompt_len: int | None
    min_response_len: int | None
    photo_size: str | None
    """The size in which the model sees a phone's photo."""
    photo_tokens: int | None


@dataclass(frozen=True)
class Support:
    runtime: str
    device: str
    ok: bool
    """Whether the files show no obstacle."""
    message: str
    """The obstacle, or else the first warning or note."""


@dataclass(frozen=True)
class Inspection:
    directory: str
    model_type: str
    family: str
    source: str | None
    license: str | None
    licence_files: tuple[str, ...]
    exporter: str
    versions: dict[str, str]
    built_for: str | None
    rotated: bool
    submodels: tuple[InspectedSubmodel, ...]
    limits: Limits
    static_graphs: tuple[str, ...]
    precompiled: tuple[str, ...]
    runtimes: tuple[Support, ...]


def inspect_directory(location: str | Path, progress: Progress = silent) -> Inspection:
    directory = open_directory(location, progress=progress)
    if not any(map(is_submodel_file, directory.sizes)):
        message = f"{location} has no OpenVINO submodels, such as openvino_language_model.xml."
        raise UsageError(message, "For a checkpoint, `vlmconvert init` writes a recipe and `build --dry-run` a plan.")
    model = model_for(directory)
    with settings_explained(model, "inspected"):
        family = model.family
    is_ours = bool(directory.recipe.get("version"))
    versions = _versions(model)
    source = directory.recorded.source.get("model")
    licence = licence_in(directory.recorded.source)
    return Inspection(
        directory=directory.name,
        model_type=family.model_type,
        family=family.title + _form(family),
        source=str(source) if source else None,
        license=str(licence.get("license_name", licence["license"])) if licence else None,
        licence_files=tuple(filter(is_licence_file, directory.sizes)),
        exporter="vlmconvert" if is_ours else "optimum-intel" if "optimum-intel" in versions else "unknown",
        versions=versions | {name: str(version) for name, version in directory.recorded.versions.items()},
        built_for=f"{model.target.runtime} on {model.target.device.plugin}" if is_ours else None,
        rotated=is_rotated(model.config),
        submodels=_submodels(model),
        limits=_limits(model),
        static_graphs=tuple(directory.static_graph_files),
        precompiled=tuple(npu.value for npu in precompiled_for(directory)),
        runtimes=tuple(_support(directory, runtime, device) for runtime in Runtime for device in Device),
    )


def _if_readable(read: Callable[[], T]) -> T | None:
    with contextlib.suppress(Blocked, UnusableValue):
        return read()
    return None


def _versions(model: Model) -> dict[str, str]:
    language = _if_readable(lambda: model.graph(Role.LANGUAGE).info) or {}
    tokenizer = _if_readable(lambda: model.directory.graph(TOKENIZER).info) or {}
    found = {name: language.get(key) for name, key in _VERSIONS.items()}
    found["openvino-tokenizers"] = tokenizer.get("openvino_tokenizers_version")
    return {name: version.partition("-")[0] for name, version in found.items() if version}


def _group_size(graph: Graph) -> int | None:
    counts: Counter[int] = Counter()
    for weight in weights_of(graph):
        if weight.format in FOUR_BITS:
            counts[weight.group_size] += math.prod(weight.values.shape)
    return counts.most_common(1)[0][0] if counts else None


def _submodels(model: Model) -> tuple[InspectedSubmodel, ...]:
    static = _if_readable(lambda: static_submodels(model.directory, model.submodels)) or ()
    return tuple(
        InspectedSubmodel(name, formats, _group_size(model.graph(name)), size, name in static)
        for name, formats, size in model.submodel_table()
    )


def _limits(model: Model) -> Limits:
    shapes: StaticShapes | None = (
        _if_readable(lambda: read_shapes(model.directory)) if has_static_graphs(model.directory) else None
    )
    photo = _if_readable(lambda: model.layout(PHONE_PHOTO))
    return Limits(
        context_length=_if_readable(lambda: model.text_count("max_position_embeddings")),
        max_prompt_len=(shapes or model.target).max_prompt_len,
        min_response_len=(shapes or model.target).min_response_len,
        photo_size=str(photo.pixels) if photo and photo.pixels else None,
        photo_tokens=photo.rows if photo else None,
    )


def _support(directory: ModelDirectory, runtime: Runtime, device: Device) -> Support:
    report = examine(model_for(directory, runtime=runtime, device=device), _FILE_RULES, Options())
    # That the runtime lacks the family comes before any file that it would miss.
    findings = sorted(report.errors or report.findings, key=lambda finding: finding.rule != "RT001")
    message = f"{findings[0].rule} {findings[0].file}: {findings[0].message}" if findings else ""
    return Support(runtime.value, device.value, report.ok, message)


def _form(family: Family) -> str:
    if family.carried:
        return (
            f", in the generic form, with {family.carried.kind}, labelled as {family.carried.carrier.label} for GenAI"
        )
    return ", labelled as LLaVA for GenAI" if family.relabel else ""
