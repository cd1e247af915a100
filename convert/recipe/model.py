"""A valid recipe, as typed sections. None means that a key is not stated, and the plan then chooses."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from vlmconvert.core.paths import exists, find_file, user_path
from vlmconvert.kinds import AUTO
from vlmconvert.recipes import SHIPPED

from .problems import Problem
from .schema import place_of
from .syntax import Node

T = TypeVar("T")
REVISION_KEYS = {"model": "revision", "base": "base_revision", "adapter": "adapter_revision", "data": "revision"}
"""For each key that may name a Hub repository, the key beside it that names the revision."""


@dataclass(frozen=True)
class Location:
    """A path, or a name on the Hub."""

    key: str
    text: str
    as_written: str
    """With the spaces and quotes that are trimmed from a value, since a file's name may have them."""
    folder: Path
    """The recipe's, or for `--set` the working directory."""
    revision: str | None = None

    @property
    def path(self) -> Path:
        path = find_file(self.folder / user_path(self.text))
        as_written = find_file(self.folder / user_path(self.as_written))
        from_windows = self.folder / self.text.replace("\\", "/")
        return next(filter(exists, (as_written, path, from_windows)), path).absolute()


@dataclass(frozen=True)
class SourceSettings:
    model: Location
    trust_remote_code: bool
    base: Location | None = None
    adapter: Location | None = None


@dataclass(frozen=True)
class TargetSettings:
    device: str
    npu: list[str] | None = None
    precompile: bool = False
    runtime: str | None = None
    runtime_version: str | None = None
    memory: str | None = None
    max_allocation: str | None = None
    concurrency: int | None = None


@dataclass(frozen=True)
class SubmodelSettings:
    weights: str | None = None
    symmetric: bool | None = None
    group_size: int | None = None
    ratio: float | None = None
    all_layers: bool | None = None
    backup_precision: str | None = None
    group_size_fallback: str | None = None
    sensitivity: str | None = None
    awq: bool | None = None
    scale_estimation: bool | None = None
    gptq: bool | None = None
    activations: str | None = None
    layerwise: bool | None = None
    rotate: bool | None = None
    ignored_layers: list[str] | None = None
    static: bool | None = None
    onnx: Location | None = None

    def among(self, names: Iterable[str]) -> dict[str, Any]:
        """Those of the named settings that are stated."""
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    def switched_on(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if getattr(self, name)]

    def without(self, names: Iterable[str]) -> "SubmodelSettings":
        return replace(self, **dict.fromkeys(names))


@dataclass(frozen=True)
class PromptSettings:
    images: int
    image_size: str | None = None
    max_prompt_len: int | None = None
    min_response_len: int | None = None
    tiles: int | None = None
    thinking: bool | None = None


@dataclass(frozen=True)
class ToolchainSettings:
    transformers: str | None = None
    packages: list[str] | None = None


@dataclass(frozen=True)
class QualitySettings:
    min_top1: float | None = None
    max_kl: float | None = None
    min_score: float | None = None
    metric: str | None = None
    tolerance: str | None = None
    probes: Location | None = None
    image_root: Location | None = None
    answer_tokens: int = 48
    image_tokens: int = 300


@dataclass(frozen=True)
class CalibrationSettings:
    data: Location | None = None
    image_root: Location | None = None
    device: str = AUTO
    samples: int | None = None


@dataclass(frozen=True)
class Recipe:
    name: str
    file: Path | None
    is_variant: bool
    source: SourceSettings
    target: TargetSettings
    submodels: dict[str, SubmodelSettings]
    passes: dict[str, bool]
    prompt: PromptSettings
    toolchain: ToolchainSettings
    quality: QualitySettings
    calibration: CalibrationSettings
    publish_repo: str | None
    data: dict[str, Any]
    """As a manifest records it. It has a section, even an empty one, only if that is stated or has a default."""
    tree: Node

    @property
    def is_shipped(self) -> bool:
        return self.file is not None and self.file.parent == SHIPPED

    def problem(self, key: str, message: str, fix: str, solved_by: str = "") -> Problem:
        """At the line and column of a dotted key."""
        return Problem(place_of(self.tree, list(key.split("."))), message, fix, solved_by)


def or_else(stated: T | None, default: T) -> T:
    return default if stated is None else stated


def node_at(node: Node, path: list[str]) -> Node:
    for name in path:
        assert isinstance(node.value, dict)
        node = node.value[name]
    return node


def typed_recipe(name: str, file: Path | None, data: dict[str, Any], tree: Node, *, is_variant: bool) -> Recipe:
    """`data` has passed the schema."""

    def section(path: list[str], values: dict[str, Any]) -> dict[str, Any]:
        settings = {name: value for name, value in values.items() if name not in REVISION_KEYS.values()}
        for name in settings.keys() & {*REVISION_KEYS, "onnx", "probes", "image_root"}:
            node = node_at(tree, [*path, name])
            revision = values.get(REVISION_KEYS.get(name, ""))
            settings[name] = Location(
                ".".join([*path, name]), values[name], str(node.value), node.place.folder, revision
            )
        return settings

    submodels = data.get("submodels", {})
    return Recipe(
        name=name,
        file=file,
        is_variant=is_variant,
        source=SourceSettings(**section(["source"], data["source"])),
        target=TargetSettings(**data["target"]),
        submodels={key: SubmodelSettings(**section(["submodels", key], submodels[key])) for key in submodels},
        passes=data.get("passes", {}),
        prompt=PromptSettings(**data["prompt"]),
        toolchain=ToolchainSettings(**data.get("toolchain", {})),
        quality=QualitySettings(**section(["quality"], data.get("quality", {}))),
        calibration=CalibrationSettings(**section(["calibration"], data.get("calibration", {}))),
        publish_repo=data.get("publish", {}).get("repo"),
        data=data,
        tree=tree,
    )
