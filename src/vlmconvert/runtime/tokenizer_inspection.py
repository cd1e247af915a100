"""Ask a worker what the tokenizers and templates do, once for all the rules that need to know."""

import contextlib
from dataclasses import dataclass, field
from typing import Any

from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.hashes import sha256_of
from vlmconvert.core.wording import shortened
from vlmconvert.core.workers import Event, WorkerFailure, run_worker
from vlmconvert.families import ImageLayout, UnusableValue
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
from vlmconvert.modeldir.prompts import Prompter
from vlmconvert.modeldir.token_budget import costliest, layouts_for
from vlmconvert.runtime.known_errors import gist
from vlmconvert.runtime.tokenizer_job import MEMORY_LIMIT, TOKENIZER_SECONDS, TokenizerRequest
from vlmconvert.validators.subject import Subject

_LONGEST_TEXT = 16384
_latest: list[Any] = []


@dataclass
class Probe:
    results: dict[str, Any] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    obstacles: dict[str, str] = field(default_factory=dict)
    """Why a stage could not be tried."""
    stopped: str = ""
    """Why the worker crashed or hung in a stage, which leaves the later stages untried."""

    def __getitem__(self, stage: str) -> Any:
        if stage in self.results:
            return self.results[stage]
        if stage in self.failures:
            raise Blocked(_failed(stage))
        raise Blocked(self.obstacles.get(stage) or self.stopped or "the check was not reached")

    def failure(self, stage: str) -> str | None:
        """How a stage that was tried failed."""
        if stage not in self.failures:
            self[stage]
        return self.failures.get(stage)


def _failed(stage: str) -> str:
    if stage == "chat" or stage.startswith("jinja:"):
        return "the chat template does not render"
    return {"original": "tokenizer.json does not load", "ir": "the tokenizer IR does not load"}.get(
        stage, f"the tokenizer failed on the test of {stage}"
    )


def probe_of(subject: Subject) -> Probe:
    return subject.once(_run)


def _run(subject: Subject) -> Probe:
    obstacles: dict[str, str] = {}
    request, directory = _request(subject, obstacles), subject.directory
    read = (*TOKENIZER_FILES, *SETTINGS_FILES, ORIGINAL_TOKENIZER, TEMPLATE_JINJA)
    hashes = [
        sha256_of(directory.path / file)
        for file in read
        if file in directory.sizes and not directory.is_faulty(file) and file not in directory.remote
    ]
    # A build asks twice about the same bytes: for its repairs, and for its checks.
    if _latest and _latest[0] == (request, hashes, obstacles):
        probe: Probe = _latest[1]
        return probe
    probe = _ask(request, Probe(obstacles=dict(obstacles)))
    if not probe.failures:  # a failure may be the machine's, and pass
        _latest[:] = (request, hashes, obstacles), probe
    return probe


def _ask(request: TokenizerRequest, probe: Probe) -> Probe:
    current = ""

    def note(event: Event) -> None:
        nonlocal current
        current = event.get("begin", "")
        if "result" in event:
            probe.results[event["end"]] = event["result"]
        elif "failure" in event:
            probe.failures[event["end"]] = f"failed: {gist(event['failure'])}"

    try:
        run_worker(
            "vlmconvert.runtime.tokenizer_job:probe",
            request,
            on_event=note,
            silence_limit=TOKENIZER_SECONDS,
            memory_limit=MEMORY_LIMIT,
        )
    except WorkerFailure as failure:
        if failure.out_of_memory or not current:  # no file is to blame
            message = f"The checks did not finish: the tokenizer's worker {shortened(failure, 200)}."
            raise VlmconvertError(message, "Close other programs, and run the command again.") from failure
        probe.stopped = _failed(current)
        probe.failures[current] = failure.what

    # A stage that was never begun waits on the first of its needs that is unmet.
    codec = "ir" if request.prompter.genai else "original"
    template = f"jinja:{next(iter(request.templates), '')}"
    needs = {
        "truncation": ["ir"],
        "encoding": ["ir", "original"],
        "decoding": ["ir", "original"],
        "markers": [codec],
        "chat": [codec, template],
        "lengths": [codec, template, "chat"],
        "prompt_ids": ["ir", "original", template, "chat"],
    }
    for stage, needed in needs.items():
        try:
            for need in needed:
                probe[need]
        except Blocked as reason:
            probe.obstacles[stage] = str(reason)
    return probe


def _request(subject: Subject, obstacles: dict[str, str]) -> TokenizerRequest:
    directory = subject.directory
    original, templates = None, {}
    try:
        original = directory.within_limit(ORIGINAL_TOKENIZER)
    except Blocked as reason:
        obstacles["original"] = str(reason)
    try:
        for xml in (TOKENIZER, DETOKENIZER):
            directory.graph(xml)
            directory.local(weights_file(xml))
        for file in SETTINGS_FILES:  # GenAI parses these as it loads the tokenizer
            directory.values(file, optional=True)
    except Blocked as reason:
        obstacles["ir"] = str(reason)
    try:
        templates = template_copies(directory, subject.target.runtime)
        obstacles["jinja:"] = "there is no chat template"
    except Blocked as reason:
        obstacles["jinja:"] = str(reason)
    imaging = subject.family.imaging
    return TokenizerRequest(
        folder=directory.path,
        prompter=Prompter(subject.family, subject.target.genai),
        templates=templates,
        special_tokens=special_tokens(subject),
        original=original,
        use_ir="ir" not in obstacles,
        markers=tuple(imaging.markers) if imaging else (),
        prompts=_prompts(subject),
        long_text_tokens=min(max(subject.target.max_prompt_len or 0, _context(subject)), _LONGEST_TEXT),
        # OVMS puts the file's own text in place of what GenAI has edited.
        edits_template=not subject.target.is_before(subject.family.genai_edits_since)
        and not (subject.target.runtime == "ovms" and TEMPLATE_JINJA in templates),
        is_ovms=subject.target.runtime == "ovms",
    )


def _context(subject: Subject) -> int:
    with contextlib.suppress(UnusableValue):
        return subject.text_count("max_position_embeddings") or _LONGEST_TEXT
    return _LONGEST_TEXT


def special_tokens(subject: Subject) -> dict[str, str]:
    with contextlib.suppress(Blocked):
        return special_tokens_in(subject.directory.values(TOKENIZER_CONFIG).data)
    return {}


def _prompts(subject: Subject) -> dict[str, list[ImageLayout]]:
    """The budget's rules meet the same obstacles themselves, and report them."""
    prompts: dict[str, list[ImageLayout]] = {"bare": []}
    with contextlib.suppress(Blocked, UnusableValue, ValueError):
        imaging, settings, target = subject.imaging, subject.settings, subject.target
        if imaging.layout:
            prompts["costliest"] = layouts_for(imaging, settings, costliest(imaging, settings)[0], target.images)
            prompts["typical"] = layouts_for(imaging, settings, target.typical_image, target.images)
            prompts["pair"] = layouts_for(imaging, settings, target.typical_image, 2)
    return prompts
