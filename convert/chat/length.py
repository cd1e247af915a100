"""Measure a source's chat template with its own tokenizer."""

import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

from vlmconvert.core import cache_entries
from vlmconvert.core.cache_keys import cache_key
from vlmconvert.core.hashes import sha256_of
from vlmconvert.core.workers import run_worker
from vlmconvert.families import ImageLayout
from vlmconvert.modeldir.chat_template import special_tokens_in
from vlmconvert.modeldir.files import ORIGINAL_TOKENIZER, TOKENIZER_CONFIG, is_tokenizer_file
from vlmconvert.modeldir.prompts import Prompter
from vlmconvert.runtime.tokenizer_stages import MEMORY_LIMIT, TOKENIZER_SECONDS

from ..source.gathering import copy_small
from ..source.model import Source
from .length_job import CountTokens, count_tokens


@dataclass(frozen=True)
class TemplateLengths:
    """The tokens of a first turn that has no text."""

    bare: int
    with_images: int


def measure(source: Source, genai: bool, layouts: list[ImageLayout]) -> TemplateLengths:
    """Raises WorkerFailure if the tokenizer does not load or the template does not render."""
    assert source.template
    files = list(filter(is_tokenizer_file, source.small_files))
    if ORIGINAL_TOKENIZER in files:
        files = [ORIGINAL_TOKENIZER]
    special_tokens = special_tokens_in(source.json(TOKENIZER_CONFIG))
    paths = {file: source.small_files[file].fetch([file]) / file for file in files}
    hashes = {file: sha256_of(path) for file, path in paths.items()}
    form = source.family.model_type, repr(source.carried), genai
    key = cache_key("lengths", [count_tokens], hashes, source.template, special_tokens, form, repr(layouts))
    if values := cache_entries.recall(key):
        return TemplateLengths(**values)
    with tempfile.TemporaryDirectory() as folder:
        for file, path in paths.items():
            copy_small(path, Path(folder, file))
        prompter = Prompter(source.family, genai)
        request = CountTokens(Path(folder), source.template, special_tokens, prompter, ([], layouts))
        counts = run_worker(count_tokens, request, silence_limit=TOKENIZER_SECONDS, memory_limit=MEMORY_LIMIT)
    lengths = TemplateLengths(*counts)
    cache_entries.store(key, "lengths of a chat template", [], asdict(lengths))
    return lengths
