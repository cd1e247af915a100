"""The static graphs in `static/`: their names, and the lengths that they were made for.

They have no weights of their own. Each reads the .bin of the submodel that it was made from.
"""

from dataclasses import dataclass

from vlmconvert.families import Size, Submodel, UnusableValue
from vlmconvert.modeldir.directory import ModelDirectory
from vlmconvert.modeldir.files import STATIC_FOLDER, STATIC_INDEX
from vlmconvert.modeldir.target import parse_size


@dataclass(frozen=True)
class StaticShapes:
    image_size: Size
    max_prompt_len: int
    min_response_len: int

    @property
    def capacity(self) -> int:
        """The tokens that prompt and answer can have together."""
        return self.max_prompt_len + self.min_response_len


def static_file(submodel: Submodel, phase: str = "") -> str:
    return f"{STATIC_FOLDER}/{submodel.name}{f'_{phase}' if phase else ''}.xml"


def phases_of(submodel: Submodel) -> tuple[str, ...]:
    """A submodel that takes tokens has a graph for the prompt and a graph for one further token."""
    return ("prefill", "decode") if submodel.takes_tokens else ("",)


def static_files(submodel: Submodel) -> list[str]:
    return [static_file(submodel, phase) for phase in phases_of(submodel)]


def has_static_graphs(directory: ModelDirectory) -> bool:
    return any(
        file.startswith(f"{STATIC_FOLDER}/") and file.endswith((".xml", "shapes.json")) for file in directory.sizes
    )


def static_submodels(directory: ModelDirectory, submodels: tuple[Submodel, ...]) -> tuple[str, ...]:
    """The names of those with static graphs, in static/ or in place of the dynamic one."""
    listed = directory.values(STATIC_INDEX).get("weights")
    files = listed if isinstance(listed, dict) else {}
    return tuple(part.name for part in submodels if part.xml in files or static_files(part)[0] in directory.sizes)


def read_shapes(directory: ModelDirectory) -> StaticShapes:
    values = directory.values(STATIC_INDEX)
    try:
        size = parse_size(str(values.get("image_size")))
    except ValueError as error:
        raise UnusableValue(STATIC_INDEX, "image_size", values.get("image_size"), "a width and height") from error
    return StaticShapes(
        size, values.count("max_prompt_len", most=1 << 24), values.count("min_response_len", most=1 << 24)
    )
