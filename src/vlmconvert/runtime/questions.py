"""A user's question to a directory, and the load that answers it as an application would."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from PIL.Image import Image

from vlmconvert.core.cache import Part, cache_folder, is_writable
from vlmconvert.core.errors import UsageError
from vlmconvert.core.images import open_image
from vlmconvert.core.paths import find_file, refuse_link_loop
from vlmconvert.core.wording import listed
from vlmconvert.families import ImageLayout, Size
from vlmconvert.kinds import Device
from vlmconvert.modeldir.model import Model
from vlmconvert.modeldir.prompts import NO_CONTEXT, Context, reserved_in
from vlmconvert.runtime.load_options import graph_load, runtime_load, with_compile_cache
from vlmconvert.runtime.sessions import Load


@dataclass(frozen=True)
class Attachment:
    """An image that has been read. The worker gets the pixels, since it could not read a pipe a second time."""

    path: Path
    pixels: Image


def attach(path: Path) -> Attachment:
    refuse_link_loop(path)
    return Attachment(path, open_image(find_file(path)))


@dataclass(frozen=True)
class Question:
    text: str
    images: tuple[Attachment, ...]
    layouts: tuple[ImageLayout, ...] | None
    """None where the family's token formula is not known, and for static graphs, which count for themselves."""
    limit: int | None
    max_new_tokens: int
    continues: bool = False
    context: Context = NO_CONTEXT
    json_schema: str | None = None


def application_load(model: Model, *, static: bool, trust_remote_code: bool, system: str | None = None) -> Load:
    load = graph_load(model, static=True) if static else runtime_load(model, trust_remote_code=trust_remote_code)
    load = replace(load, prompter=replace(load.prompter, system=system))
    if load.hardware == Device.NPU and is_writable(Part.RESUMABLE):
        return with_compile_cache(load, cache_folder(Part.RESUMABLE) / "npu-blobs")
    return load


def needs_static_graphs(model: Model) -> bool:
    """optimum-intel cannot use an NPU."""
    return model.target.device == Device.NPU and not model.target.genai


def way_of(model: Model, load: Load) -> str:
    """Say how the model is run, in words that can follow "loaded"."""
    if load.graphs is None:
        return "in GenAI" if model.target.genai else "in optimum-intel"
    dynamic = [submodel.name for submodel in model.submodels if submodel.name not in load.graphs.static_submodels]
    return f"as static graphs, except for {listed(dynamic)}," if dynamic else "as static graphs"


def refuse_placeholders(model: Model, text: str, what: str = "The prompt") -> None:
    if reserved := reserved_in(text, model.family):
        raise UsageError(
            f"{what} holds {reserved}, which the model reads as the place of an image.",
            "Remove it. vlmconvert places each image by itself.",
        )


def question_for(
    model: Model,
    load: Load,
    text: str,
    images: Sequence[Attachment],
    max_new_tokens: int,
    context: Context = NO_CONTEXT,
) -> Question:
    for part in (text, *context.texts):
        refuse_placeholders(model, part)
    layouts = _layouts(model, load, images)
    limit = model.prompt_limit.tokens if model.prompt_limit else None
    layouts = None if load.graphs else layouts
    return Question(text, tuple(images), layouts, limit, max_new_tokens, context=context, json_schema=load.json_schema)


def _layouts(model: Model, load: Load, images: Sequence[Attachment]) -> tuple[ImageLayout, ...] | None:
    imaging = model.family.imaging
    if imaging is None or imaging.layout is None:
        return None
    layouts = []
    for index, image in enumerate(images):
        try:
            size = Size(*image.pixels.size)
            layout = imaging.layout(model.settings, size, index)  # it refuses by the image's own size
            layouts.append(
                imaging.layout(model.settings, load.pixel_grid.fitted(size), index) if load.pixel_grid else layout
            )
        except ValueError as reason:
            message = f"{model.family.title} refuses {image.path}: {reason}."
            raise UsageError(message, "Pad or crop the image.") from reason
    return tuple(layouts)
