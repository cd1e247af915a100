"""Open what a recipe names, and read its small files."""

from typing import Any

from vlmconvert.core import textfiles
from vlmconvert.core.errors import UsageError
from vlmconvert.core.hub_names import parse_hub_name
from vlmconvert.core.paths import exists, refuse_link_loop
from vlmconvert.core.repository import Repository, open_folder
from vlmconvert.core.wording import byte_size
from vlmconvert.modeldir.files import size_limit

from ..recipe.model import Location, Recipe
from ..recipe.problems import RecipeError


def open_location(recipe: Recipe, location: Location) -> Repository:
    """A folder of that name wins over a Hub id."""
    path = location.path
    refuse_link_loop(path)
    named = parse_hub_name(location.text)
    revision = location.revision
    if exists(path) and path.is_dir():
        return open_folder(path)
    if exists(path) and path.suffix == ".gguf":
        message = f"{path} is a GGUF file, which cannot be converted."
        fix = "Name the checkpoint that it was made from."
    elif exists(path):
        message = f"{path} is a file."
        fix = "Name the folder that holds it and config.json."
    elif named is None:
        message = f"There is no folder {path}."
        fix = "Give a folder, relative to the recipe, or a Hub id as owner/name."
    elif revision and named[1] and revision != named[1]:
        message = f"The address names the revision {named[1]}, and the recipe names {revision}."
        fix = "Name the revision in only one place."
    else:
        from vlmconvert.core.hub import open_hub  # only a Hub model pays for this import

        return open_hub(named[0], revision or named[1])
    raise RecipeError([recipe.problem(location.key, message, fix)])


def read_small(repository: Repository, file: str) -> bytes:
    size = repository.sizes[file]
    limit = size_limit(file) or 0
    if size > limit:
        raise UsageError(f"{file} in {repository.name} is {byte_size(size)}, and the limit is {limit >> 20} MiB.")
    try:
        data = (repository.fetch([file]) / file).read_bytes()
    except OSError as error:
        raise UsageError(f"{file} in {repository.name} cannot be read: {error.strerror or error}.") from error
    if textfiles.is_lfs_pointer(data):
        raise UsageError(f"{file} in {repository.name} is a Git LFS pointer.", "Run `git lfs pull` in that folder.")
    return data


def read_json(repository: Repository, file: str) -> dict[str, Any]:
    """Empty if the file is absent."""
    if file not in repository.sizes:
        return {}
    data = read_small(repository, file)
    try:
        return textfiles.parse_json_object(textfiles.decode(data))
    except ValueError as error:
        problem = "is not UTF-8 text" if isinstance(error, UnicodeDecodeError) else error
        raise UsageError(f"{file} in {repository.name} {problem}.", "Restore the file.") from error
