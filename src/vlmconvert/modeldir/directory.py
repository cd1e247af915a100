"""A model directory, read lazily and once. Nothing here writes to it or runs its code."""

import copy
import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from vlmconvert.core import textfiles
from vlmconvert.core.errors import UsageError
from vlmconvert.core.paths import exists, refuse_link_loop, user_path
from vlmconvert.core.progress import Progress, silent
from vlmconvert.core.repository import open_folder, read_range
from vlmconvert.core.wording import byte_size
from vlmconvert.families import Values
from vlmconvert.ir.graph import Graph, parse_graph
from vlmconvert.modeldir.files import (
    MANIFEST,
    ORIGINAL_TOKENIZER,
    PREPROCESSOR,
    PROCESSOR,
    SIZE_LIMITS,
    STATIC_FOLDER,
    TOKENIZER_FILES,
    size_limit,
)
from vlmconvert.modeldir.manifest import Manifest, read_manifest
from vlmconvert.modeldir.target import Target

T = TypeVar("T")


class Blocked(Exception):
    """A check cannot go on, for a reason that another rule reports or that is nobody's fault."""

    def __init__(self, reason: str, advice: str = "") -> None:
        super().__init__(reason)
        self.advice = advice


class Unreadable(Blocked):
    def __init__(self, file: str, problem: str) -> None:
        super().__init__(f"{file} cannot be read")
        self.problem = problem


class ModelDirectory:
    def __init__(self, name: str, path: Path, sizes: dict[str, int], remote: dict[str, str | None] | None = None):
        self.name = name
        self.path = path
        self.sizes = sizes
        self.remote = remote or {}
        """Files that stayed on the Hub, with their SHA-256 where it tells."""
        self._faulty: dict[str, str] = {}
        self._parsed: dict[str, Any] = {}

    def unmarked(self) -> "ModelDirectory":
        """A view in which no file is marked as faulty. What has been parsed is shared."""
        view = copy.copy(self)
        view._faulty = {}
        return view

    def mark_faulty(self, file: str, rule: str) -> None:
        """Later rules skip this file, so that its one fault gives one finding."""
        self._faulty.setdefault(file, f"{file} failed {rule}")

    def is_faulty(self, file: str) -> bool:
        return file in self._faulty

    def local(self, file: str) -> Path:
        """The path of a file that is here and has not been found faulty."""
        if file in self._faulty:
            raise Blocked(self._faulty[file])
        if file not in self.sizes:
            raise Blocked(f"{file} is missing")
        if file in self.remote:
            raise Blocked("the models' weights were not downloaded")
        return self.path / file

    def within_limit(self, file: str) -> Path:
        limit = size_limit(file)
        if limit and self.sizes.get(file, 0) > limit and not self.is_faulty(file):
            raise Unreadable(
                file, f"is {byte_size(self.sizes[file])}, past the limit of {limit >> 20} MiB for its kind"
            )
        return self.local(file)

    def start(self, file: str, length: int) -> bytes:
        try:
            return read_range(self.local(file), 0, length)
        except OSError as error:
            raise Unreadable(file, f"cannot be opened: {error.strerror}") from error

    def text(self, file: str) -> str:
        return self._parse(file, str)

    def graph(self, file: str) -> Graph:
        return self._parse(file, parse_graph)

    def values(self, file: str, *, optional: bool = False) -> Values:
        if optional and file not in self.sizes and not self.is_faulty(file):
            return Values(file, {})
        return Values(file, self._parse(file, textfiles.parse_json_object))

    def _parse(self, file: str, parse: Callable[[str], T]) -> T:
        self.within_limit(file)
        if file not in self._parsed:
            try:
                data = self.start(file, self.sizes[file])
                self._parsed[file] = parse(textfiles.decode(data)) if data else Unreadable(file, "is empty")
            except UnicodeDecodeError:
                self._parsed[file] = Unreadable(file, "is not UTF-8 text")
            except ValueError as error:
                self._parsed[file] = Unreadable(file, str(error))
        if isinstance(self._parsed[file], Unreadable):
            raise self._parsed[file]
        parsed: T = self._parsed[file]
        return parsed

    @property
    def graph_files(self) -> list[str]:
        return [file for file in self.sizes if re.fullmatch(r"openvino_\w+\.xml", file)]

    @property
    def static_graph_files(self) -> list[str]:
        return [file for file in self.sizes if re.fullmatch(rf"{STATIC_FOLDER}/\w+\.xml", file)]

    @functools.cached_property
    def manifest(self) -> Manifest | Unreadable | None:
        if MANIFEST not in self.sizes:
            return None
        try:
            return read_manifest(self.within_limit(MANIFEST))
        except Unreadable as error:
            return error
        except (OSError, ValueError) as error:
            return Unreadable(MANIFEST, str(error))

    @property
    def recorded(self) -> Manifest:
        """The manifest, or an empty one if none can be read."""
        return self.manifest if isinstance(self.manifest, Manifest) else Manifest({}, {}, {}, {})

    @property
    def recipe(self) -> Values:
        return Values(MANIFEST, self.recorded.recipe)


def preprocessor_values(directory: ModelDirectory, target: Target) -> Values:
    """The image settings that win. GenAI takes the nested ones from 2026.2, when video settings stand beside them."""
    processor = directory.values(PROCESSOR, optional=True)
    nested = processor.get("image_processor")
    genai_takes_it = "video_processor" in processor.data and not target.is_before((2026, 2))
    if isinstance(nested, dict) and (not target.genai or genai_takes_it):
        return Values(PROCESSOR, nested)
    return directory.values(PREPROCESSOR)


def open_directory(
    location: str | Path, *, name: str | None = None, with_weights: bool = False, progress: Progress = silent
) -> ModelDirectory:
    """A folder, or a Hub repository of which only the small files are fetched unless `with_weights`.

    `name` is what messages call a folder that will be moved.
    """
    path = user_path(location)
    refuse_link_loop(path)
    if exists(path) and path.is_dir():
        return ModelDirectory(name or str(location), path.absolute(), open_folder(path, subfolder=STATIC_FOLDER).sizes)
    if exists(path):
        raise UsageError(f"{location} is a file, not a model directory.", f"Name its folder: {path.parent}")

    from vlmconvert.core import hub, hub_names  # only a Hub id pays for this import

    named = hub_names.parse_hub_name(location) if isinstance(location, str) else None
    if named is None or (path.parent != Path() and exists(path.parent)):
        raise UsageError(f"There is no directory {location}.", "Check the path, or give a Hub id as owner/name.")
    repository = hub.open_hub(*named, STATIC_FOLDER)
    hashes = repository.lfs_sha256 if isinstance(repository, hub.HubRepository) else {}

    def is_wanted(file: str, size: int) -> bool:
        if file.startswith("openvino_") and file.endswith(".bin"):
            return with_weights or (file in TOKENIZER_FILES and size <= SIZE_LIMITS[ORIGINAL_TOKENIZER])
        # The Hub tells the SHA-256 of large files only, so the other small ones are fetched to be hashed.
        return size <= (size_limit(file) or SIZE_LIMITS[".json"]) and not file.endswith((".bin", ".safetensors"))

    wanted = {file for file, size in repository.sizes.items() if is_wanted(file, size)}
    remote = {file: hashes.get(file) for file in repository.sizes if file not in wanted}
    return ModelDirectory(repository.name, repository.fetch(sorted(wanted), progress), repository.sizes, remote)
