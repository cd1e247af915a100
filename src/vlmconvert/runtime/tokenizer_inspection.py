"""Ask a worker what a directory's tokenizers and templates do."""

import contextlib
from typing import Any

from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.hashes import sha256_of
from vlmconvert.core.wording import shortened
from vlmconvert.core.worker_failure import WorkerFailure
from vlmconvert.core.workers import run_worker
from vlmconvert.families import ImageLayout, UnusableValue
from vlmconvert.kinds import Runtime
from vlmconvert.modeldir.chat_template import special_tokens_in, template_copies
from vlmconvert.modeldir.directory import Blocked
from vlmconvert.modeldir.files import (
    DETOKENIZER,
    ORIGINAL_TOKENIZER,
    SETTINGS_FILES,
    TEMPLATE_JINJA,
    TOKENIZER,
    TOKENIZER_CONFIG,
    TOKENIZER_FILES,
    weights_file,
)
from vlmconvert.modeldir.model import Model
from vlmconvert.modeldir.prompts import Prompter
from vlmconvert.modeldir.token_budget import costliest, layouts_for
from vlmconvert.runtime import tokenizer_stages as stages
from vlmconvert.runtime.known_errors import gist
from vlmconvert.runtime.tokenizer_job import StageEnded, TokenizerRequest, probe
from vlmconvert.runtime.tokenizer_stages import MEMORY_LIMIT, TOKENIZER_SECONDS, Stage, TokenizerResults, stage_needs

_LONGEST_TEXT = 16384
_latest: dict[str, TokenizerResults] = {}


def inspect_tokenizers(model: Model) -> TokenizerResults:
    obstacles: dict[Stage[Any], str] = {}
    request = _request(model, obstacles)
    directory = model.directory
    read = (*TOKENIZER_FILES, *SETTINGS_FILES, ORIGINAL_TOKENIZER, TEMPLATE_JINJA)
    hashes = [
        sha256_of(directory.path / file)
        for file in read
        if file in directory.sizes and not directory.is_faulty(file) and file not in directory.remote
    ]
    # A build asks twice about the same bytes: as it finishes the directory, and as it checks it.
    key = repr((request, hashes, obstacles))
    if results := _latest.get(key):
        return results
    results = _ask(request, TokenizerResults(obstacles=obstacles))
    if not results.failures:  # a failure may be the machine's, and pass
        _latest.clear()
        _latest[key] = results
    return results


def _ask(request: TokenizerRequest, results: TokenizerResults) -> TokenizerResults:
    current: Stage[Any] | None = None

    def note(event: Stage[Any] | StageEnded) -> None:
        nonlocal current
        if isinstance(event, Stage):
            current = event
            return
        current = None
        if event.failure:
            results.failures[event.stage] = f"failed: {gist(event.failure)}"
        else:
            results.results[event.stage] = event.result

    try:
        run_worker(probe, request, on_event=note, silence_limit=TOKENIZER_SECONDS, memory_limit=MEMORY_LIMIT)
    except WorkerFailure as failure:
        if failure.out_of_memory or not current:  # no file is to blame
            message = f"The checks did not finish: the tokenizer's worker {shortened(failure, 200)}."
            raise VlmconvertError(message, "Close other programs, and run the command again.") from failure
        results.stopped = current.when_failed
        results.failures[current] = failure.what
    # A stage that was never begun waits on the first of its needs that is unmet.
    for stage, needs in stage_needs(list(request.templates), genai=request.prompter.genai).items():
        try:
            for need in needs:
                results[need]
        except Blocked as reason:
            results.obstacles[stage] = str(reason)
    return results


def _request(model: Model, obstacles: dict[Stage[Any], str]) -> TokenizerRequest:
    directory = model.directory
    original = None
    templates = {}
    try:
        original = directory.within_limit(ORIGINAL_TOKENIZER)
    except Blocked as reason:
        obstacles[stages.ORIGINAL] = str(reason)
    try:
        for xml in (TOKENIZER, DETOKENIZER):
            directory.graph(xml)
            directory.local(weights_file(xml))
        for file in SETTINGS_FILES:  # GenAI parses these as it loads the tokenizer
            directory.values(file, optional=True)
    except Blocked as reason:
        obstacles[stages.IR] = str(reason)
    try:
        templates = template_copies(directory, model.target)
        obstacles[stages.rendering("")] = "there is no chat template"
    except Blocked as reason:
        obstacles[stages.rendering("")] = str(reason)
    imaging = model.family.imaging
    return TokenizerRequest(
        folder=directory.path,
        prompter=Prompter(model.family, model.target.genai),
        templates=templates,
        special_tokens=special_tokens(model),
        original=original,
        unavailable=frozenset(obstacles),
        markers=tuple(imaging.markers) if imaging else (),
        prompts=_prompts(model),
        long_text_tokens=min(max(model.target.max_prompt_len or 0, _context(model)), _LONGEST_TEXT),
        # OVMS puts the file's own text in place of what GenAI has edited.
        edits_template=not model.target.is_before(model.family.genai_edits_since)
        and not (model.target.runtime == Runtime.OVMS and next(iter(templates), None) == TEMPLATE_JINJA),
        is_ovms=model.target.runtime == Runtime.OVMS,
    )


def _context(model: Model) -> int:
    with contextlib.suppress(UnusableValue):
        return model.text_count("max_position_embeddings") or _LONGEST_TEXT
    return _LONGEST_TEXT


def special_tokens(model: Model) -> dict[str, str]:
    with contextlib.suppress(Blocked):
        return special_tokens_in(model.directory.values(TOKENIZER_CONFIG).data)
    return {}


def _prompts(model: Model) -> dict[str, list[ImageLayout]]:
    """The budget's rules meet the same obstacles themselves, and report them."""
    prompts: dict[str, list[ImageLayout]] = {"bare": []}
    with contextlib.suppress(Blocked, UnusableValue, ValueError):
        imaging = model.imaging
        settings = model.settings
        target = model.target
        if imaging.layout:
            prompts["costliest"] = layouts_for(imaging, settings, costliest(imaging, settings)[0], target.images)
            prompts["typical"] = layouts_for(imaging, settings, target.typical_image, target.images)
            prompts["pair"] = layouts_for(imaging, settings, target.typical_image, 2)
    return prompts
