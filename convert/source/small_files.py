"""Which repository supplies each of a source's small files, and its chat template."""

from vlmconvert.core.repository import Repository
from vlmconvert.core.textfiles import decode
from vlmconvert.modeldir.chat_template import template_in
from vlmconvert.modeldir.files import (
    CONFIG,
    GENERATION,
    PREPROCESSOR,
    PROCESSOR,
    TEMPLATE_JINJA,
    TEMPLATE_JSON,
    TOKENIZER_CONFIG,
    VIDEO_PREPROCESSOR,
    is_tokenizer_file,
    is_vocabulary,
)
from vlmconvert.modeldir.licences import is_licence_file

from .locating import read_json, read_small

_PROCESSOR_FILES = (PREPROCESSOR, PROCESSOR, VIDEO_PREPROCESSOR, GENERATION)
TEMPLATE_FILES = (TEMPLATE_JINJA, TEMPLATE_JSON, PROCESSOR, TOKENIZER_CONFIG)
"""The processor's before the tokenizer's."""


def small_files(
    model: Repository, base: Repository | None, adapter: Repository | None, *, with_code: bool
) -> dict[str, Repository]:
    """What was saved last wins: the files beside an adapter, then the model's, then its base's."""
    files: dict[str, Repository] = {}
    for repository in filter(None, (adapter, model, base)):
        has_tokenizer = any(map(is_vocabulary, files))
        has_images = PROCESSOR in files and "image_processor" in read_json(files[PROCESSOR], PROCESSOR)
        for file in repository.sizes:
            # A tokenizer's files only make sense together, and later settings must not be outranked.
            if (has_tokenizer and is_tokenizer_file(file)) or (has_images and file == PREPROCESSOR):
                continue
            if file in _PROCESSOR_FILES or is_tokenizer_file(file):
                files.setdefault(file, repository)
    # An adapter's folder is often a trainer's, so its config, licence and scripts are not the model's.
    for repository in filter(None, (model, base)):
        for file in repository.sizes:
            if file == CONFIG or is_licence_file(file) or (with_code and file.endswith(".py")):
                files.setdefault(file, repository)
    for file in filter(is_licence_file, adapter.sizes if adapter else ()):
        files.setdefault(file, adapter or model)
    return files


def _templates(repository: Repository) -> dict[str, str]:
    found = {file: template_in(read_json(repository, file)) for file in TEMPLATE_FILES[1:]}
    if TEMPLATE_JINJA in repository.sizes:
        found = {TEMPLATE_JINJA: decode(read_small(repository, TEMPLATE_JINJA), "replace"), **found}
    return {file: template for file, template in found.items() if template}


def chat_template(repositories: list[Repository]) -> str | None:
    """The first repository's own. One that saved only its tokenizer has a template that may know no images."""
    templates = [_templates(repository) for repository in repositories]
    for index, copies in enumerate(templates):
        own = next(iter(copies.values()), None)
        if own and all(own != earlier.get(TOKENIZER_CONFIG) for earlier in templates[index + 1 :]):
            return own
    return None
