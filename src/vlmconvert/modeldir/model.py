"""A model directory as its target's runtime reads it."""

import contextlib
import functools
import re
from dataclasses import dataclass, replace
from typing import Any

from vlmconvert.families import (
    IMAGE_LIMITS,
    Family,
    ImageLayout,
    Imaging,
    PixelGrid,
    Role,
    Settings,
    Size,
    Submodel,
    UnusableValue,
    Values,
    family_of,
    relabelled_family,
)
from vlmconvert.ir.graph import Graph
from vlmconvert.ir.weights import describe_formats
from vlmconvert.kinds import Device
from vlmconvert.modeldir.directory import Blocked, ModelDirectory, preprocessor_values
from vlmconvert.modeldir.files import CONFIG, GENERATION, PROCESSOR
from vlmconvert.modeldir.generation_settings import Refused, refused_by_genai, steering
from vlmconvert.modeldir.target import Target, resolve_target
from vlmconvert.modeldir.token_budget import PromptLimit, cap_within, costliest, prompt_limit, resolution_settings

PASSES_OFF = "passes_off"
"""The key of config.json that lists the passes which a recipe switched off."""


def family_in(directory: ModelDirectory) -> Family:
    model_type = directory.values(CONFIG).get("model_type")
    if not isinstance(model_type, str) or not re.fullmatch(r"[\w.-]{1,80}", model_type):
        raise UnusableValue(CONFIG, "model_type", model_type, "the name of a model family")
    return relabelled_family(directory.values(CONFIG)) or family_of(model_type)


def family_if_any(directory: ModelDirectory) -> Family | None:
    with contextlib.suppress(Blocked, UnusableValue):
        return family_in(directory)
    return None


@dataclass(frozen=True, eq=False)
class Model:
    """It only reads. Whatever depends on a missing or faulty file raises Blocked or UnusableValue."""

    directory: ModelDirectory
    target: Target

    @functools.cached_property
    def family(self) -> Family:
        return family_in(self.directory)

    @property
    def config(self) -> Values:
        return self.directory.values(CONFIG)

    @property
    def imaging(self) -> Imaging:
        if self.family.imaging is None:
            raise Blocked(f"how {self.family.title} takes images is not known")
        return self.family.imaging

    @property
    def settings(self) -> Settings:
        rows = None
        with contextlib.suppress(Blocked):
            output = self.graph(self.family.image_rows_from or Role.VISION).output()
            rows = output.axis(1) if output and output.shape and len(output.shape) == 3 else None
        if carried := self.family.carried:
            changes = self.config.get(IMAGE_LIMITS)
            preprocessor = carried.settings_with(changes if isinstance(changes, dict) else {})
        else:
            preprocessor = preprocessor_values(self.directory, self.target)
        processor = self.directory.values(PROCESSOR, optional=True)
        return Settings(
            self.config, preprocessor, processor, self.target.genai, rows, not self.target.is_before((2026, 1))
        )

    @functools.cached_property
    def submodels(self) -> tuple[Submodel, ...]:
        """The family's, or without a usable config.json those that every family has."""
        try:
            family = self.family
        except (Blocked, UnusableValue):
            family = family_of("")
        return tuple(part for part in family.submodels if part.required or part.xml in self.directory.sizes)

    @property
    def passes_off(self) -> list[str]:
        return self.config.items(PASSES_OFF)

    @property
    def steering(self) -> dict[str, Any]:
        """The settings of the generation config that change a greedy answer."""
        return steering(self.directory.values(GENERATION, optional=True).data)

    @property
    def refused_generation_settings(self) -> list[Refused]:
        if not self.target.genai:
            return []
        settings = self.directory.values(GENERATION, optional=True).data
        context_length = self.text_count("max_position_embeddings")
        return list(refused_by_genai(settings, context_length, on_npu=self.target.device == Device.NPU))

    def file_of(self, name: str) -> str:
        return next((part.xml for part in self.submodels if part.name == name), f"openvino_{name}_model.xml")

    def graph(self, name: str) -> Graph:
        return self.directory.graph(self.file_of(name))

    def submodel_table(self) -> list[tuple[str, str, int]]:
        """The name, the formats as read from the graph, and the bytes of each submodel that can be read."""
        rows = []
        sizes = self.directory.sizes
        for part in self.submodels:
            with contextlib.suppress(Blocked):
                formats = describe_formats(self.directory.graph(part.xml))
                rows.append((part.name, formats, sizes[part.xml] + sizes.get(part.bin, 0)))
        return rows

    def text_count(self, key: str) -> int | None:
        """A size of the language model, as config.json states it."""
        return self.config.optional_count(self.family.text_key(self.config, key))

    @property
    def pixel_grid(self) -> PixelGrid | None:
        """The source's, where a caller of the target's runtime has to scale each image to it."""
        imaging = self.family.imaging
        if not (self.target.genai and imaging and imaging.pixel_grid):
            return None
        return imaging.pixel_grid(replace(self.settings, genai=False))

    @property
    def resolution(self) -> dict[str, Any]:
        """The settings that decide in which size it sees an image."""
        imaging = self.family.imaging
        return resolution_settings(imaging, self.settings) if imaging else {}

    def layout(self, size: Size) -> ImageLayout:
        """Of a prompt's first image."""
        if self.imaging.layout is None:
            raise Blocked(f"the image sizes of {self.family.title} are not known")
        try:
            return self.imaging.layout(self.settings, size, 0)
        except ValueError as reason:
            raise Blocked(f"an image of {size} is refused: {reason}") from reason

    @property
    def prompt_limit(self) -> PromptLimit | None:
        return prompt_limit(self.target.max_prompt_len, self.text_count("max_position_embeddings"))

    def image_cap(self, limit: int, costliest_prompt: int) -> dict[str, Any] | None:
        """Return the preprocessor's changes that fit any image into `limit`, or None if there are none.

        `costliest_prompt` is the measured length of a prompt with the costliest images and no text.
        """
        by_formula = self.target.images * costliest(self.imaging, self.settings)[1]
        # The rest is the template, and what the tokenizer puts around the images beyond their formula.
        return cap_within(self.imaging, self.settings, self.target, limit - (costliest_prompt - by_formula))


def model_for(directory: ModelDirectory, **target: Any) -> Model:
    """`target` are the arguments of `resolve_target`. Those left out come from the directory's manifest."""
    return Model(directory, resolve_target(directory.recipe, family_if_any(directory), **target))
