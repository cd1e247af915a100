"""The stages in which a directory's tokenizers and templates are tried, and what each stage finds."""

import itertools
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from vlmconvert.modeldir.directory import Blocked

T = TypeVar("T")

TEMPLATE_SECONDS = 5
TOKENIZER_SECONDS = 60
MEMORY_LIMIT = 2 << 30
QUESTION = "What is in the picture?"
_NO_RENDERING = "the chat template does not render"


@dataclass(frozen=True)
class Stage(Generic[T]):
    """One trial, whose result is a T."""

    name: str
    seconds: int = TOKENIZER_SECONDS
    consequence: str = ""

    @property
    def when_failed(self) -> str:
        """Why the checks that need this stage are skipped."""
        return self.consequence or f"the tokenizer failed on the test of {self.name}"


@dataclass(frozen=True)
class Vocabulary:
    size: int
    """Without the added tokens."""
    added: dict[str, int]


@dataclass(frozen=True)
class Truncation:
    """The tokens that a long text should give at least, and those that it gave."""

    expected: int
    actual: int


@dataclass(frozen=True)
class Difference:
    """A sample that the IR encodes or decodes differently from tokenizer.json."""

    sample: str
    expected: str | list[int]
    actual: str | list[int]
    is_certain: bool
    """Whether ordinary prompts meet it."""
    token_id: int | None = None
    """For a sample that is one special token."""


@dataclass(frozen=True)
class Chat:
    first_turn: str
    second_turn: str
    placeholders: list[int]
    """How many the template writes for no image, one and two."""
    end_of_turn: tuple[int, str] | None
    """The id and the text of the first special token after an answer."""


@dataclass(frozen=True)
class Lengths:
    """The tokens of a first turn without text. A length is 0 where the image settings do not give it."""

    bare: int = 0
    typical: int = 0
    costliest: int = 0
    pair: int = 0
    """With two typical images."""


@dataclass(frozen=True)
class PromptIds:
    """A question's ids from the maker's processor, and from GenAI's two ways."""

    maker: list[int]
    string: list[int]
    history: list[int]
    start: list[int]
    """What the tokenizer puts before a text."""

    def starts_in(self, ids: list[int]) -> int:
        return len(list(itertools.takewhile(self.start.__contains__, ids)))


ORIGINAL: Stage[Vocabulary] = Stage("original", consequence="tokenizer.json does not load")
IR: Stage[int] = Stage("ir", consequence="the tokenizer IR does not load")
"""Its result is the id of the end token."""
TRUNCATION: Stage[Truncation] = Stage("truncation")
ENCODING: Stage[list[Difference]] = Stage("encoding")
DECODING: Stage[list[Difference]] = Stage("decoding")
SPECIAL_DECODING: Stage[list[Difference]] = Stage("special_decoding")
FRAME: Stage[frozenset[int]] = Stage("frame", TEMPLATE_SECONDS, _NO_RENDERING)
"""Its result is the ids of the special tokens that are no part of an answer."""
DROPPED_MARKUP: Stage[list[Difference]] = Stage("dropped_markup")
MARKERS: Stage[dict[str, list[int]]] = Stage("markers")
CHAT: Stage[Chat] = Stage("chat", TEMPLATE_SECONDS, _NO_RENDERING)
LENGTHS: Stage[Lengths] = Stage("lengths")
PROMPT_IDS: Stage[PromptIds] = Stage("prompt_ids", TEMPLATE_SECONDS)


def rendering(file: str) -> Stage[list[str | None]]:
    """The copy of the template in `file`, rendered with content as a string and as parts."""
    return Stage(f"template in {file}", TEMPLATE_SECONDS, _NO_RENDERING)


def stage_needs(template_files: list[str], *, genai: bool) -> dict[Stage[Any], list[Stage[Any]]]:
    """Return the stages in their order, each with those that must have succeeded before it."""
    codec = IR if genai else ORIGINAL
    template = rendering(next(iter(template_files), ""))
    needs: dict[Stage[Any], list[Stage[Any]]] = {rendering(file): [] for file in template_files}
    needs |= {
        ORIGINAL: [],
        IR: [],
        TRUNCATION: [IR],
        ENCODING: [IR, ORIGINAL],
        DECODING: [IR, ORIGINAL],
        MARKERS: [codec],
        CHAT: [codec, template],
        LENGTHS: [codec, template, CHAT],
        FRAME: [ORIGINAL, CHAT],
        SPECIAL_DECODING: [IR, FRAME],
        DROPPED_MARKUP: [IR, FRAME],
    }
    if genai:
        needs[PROMPT_IDS] = [IR, ORIGINAL, template, CHAT]
    return needs


@dataclass
class TokenizerResults:
    results: dict[Stage[Any], Any] = field(default_factory=dict)
    failures: dict[Stage[Any], str] = field(default_factory=dict)
    obstacles: dict[Stage[Any], str] = field(default_factory=dict)
    """Why a stage could not be tried."""
    stopped: str = ""
    """Why the worker crashed or hung in a stage, which leaves the later stages untried."""

    def __getitem__(self, stage: Stage[T]) -> T:
        """Raises Blocked if the stage has no result."""
        if stage in self.results:
            result: T = self.results[stage]
            return result
        if stage in self.failures:
            raise Blocked(stage.when_failed)
        raise Blocked(self.obstacles.get(stage) or self.stopped or "the check was not reached")

    def get(self, stage: Stage[T]) -> T | None:
        return self.results.get(stage)

    def failure(self, stage: Stage[Any]) -> str | None:
        """Return how the stage failed, or None if it did not. Raises Blocked if it was not tried."""
        if stage not in self.failures:
            self[stage]
        return self.failures.get(stage)
