"""What a validation found, and what it did not check."""

from dataclasses import asdict, dataclass, field
from typing import Any

from vlmconvert.core.wording import byte_size, counted
from vlmconvert.evaluation.agreement import Quality
from vlmconvert.evaluation.paths import PathResult, Proof
from vlmconvert.kinds import Severity
from vlmconvert.modeldir.token_budget import what_fits
from vlmconvert.runtime.sessions import Timing


@dataclass(frozen=True)
class Finding:
    rule: str
    name: str
    severity: Severity
    """`error` will fail or answer wrongly on the target; `warning` will fail or answer wrongly in some uses."""
    file: str
    message: str
    fix: str
    expected: str | None = None
    actual: str | None = None
    repair: str | None = None
    """The repair of `vlmconvert fix` that removes this finding, if there is one."""


@dataclass(frozen=True)
class Skipped:
    rule: str
    reason: str
    applies: bool = True
    """False when the rule has nothing to say about this family or target."""
    advice: str = ""
    """How to have the check made. `reason` ends with it."""


@dataclass(frozen=True)
class Run:
    """One runtime that loaded the directory and answered."""

    runtime: str
    backend: str
    device: str
    scenarios: tuple[str, ...]
    hardware: str = ""
    """`cpu`, `gpu` or `npu`: the device that really computed. `device` says that in words."""

    def __str__(self) -> str:
        backend = f" ({self.backend})" if self.backend else ""
        return f"{self.runtime}{backend} on {self.device}: {', '.join(self.scenarios)}"


@dataclass(frozen=True)
class Compile:
    """One graph that Intel's compiler was given for one NPU generation. Nothing was executed."""

    graph: str
    npu: str
    ok: bool
    seconds: float
    message: str
    compiler: str = ""
    peak_memory: int = 0
    cached: bool = False
    """A graph of the same structure has passed before. The figures are that compile's."""


@dataclass(frozen=True)
class Budget:
    """How a prompt's tokens are spent."""

    images: int
    image_size: str
    image_tokens: int
    template_tokens: int
    limit: int | None
    limit_name: str
    largest_image: str | None
    """The largest square that leaves room for a question; "any" if all do; None if none does."""
    photo_size: str | None = None
    """The size in which the model sees a phone's photo."""

    @property
    def room_for_text(self) -> int | None:
        return None if self.limit is None else self.limit - self.image_tokens - self.template_tokens

    def __str__(self) -> str:
        spent = (
            f"{self.image_tokens:,} for {self.images} x {self.image_size} + {self.template_tokens:,} for the template"
        )
        if self.limit is None:
            return spent
        largest = what_fits(self.largest_image, self.photo_size)
        if (room := self.room_for_text or 0) < 0:
            return f"{spent} is {-room:,} past the {self.limit_name} of {self.limit:,}; {largest}"
        return f"{spent} + {room:,} left for text = the {self.limit_name} of {self.limit:,}; {largest}"


@dataclass(frozen=True)
class Memory:
    """An estimate, in bytes, of what running the model takes."""

    weights: int
    runtime: int
    """The libraries, the CPU's repacked copy of the linear layers, and the spare part of a server's fixed cache."""
    kv_cache: int
    """For one request of `kv_cache_tokens`."""
    kv_cache_tokens: int
    per_image: int
    """The vision activations of one image."""
    largest_buffer: int
    images: int
    requests: int
    limit: int | None
    vision: int = 0
    """The vision activations and masks for all images of one prompt."""
    prompt: int = 0
    """The language model's activations for one prompt."""
    encodes_in_turn: bool = True
    """Whether requests wait for the vision submodels, as in GenAI, and so share their memory."""

    @property
    def _shared(self) -> int:
        return self.weights + self.runtime + (self.vision if self.encodes_in_turn else 0)

    @property
    def _per_request(self) -> int:
        return self.kv_cache + self.prompt + (0 if self.encodes_in_turn else self.vision)

    @property
    def total(self) -> int:
        return self._shared + self.requests * self._per_request

    @property
    def images_that_fit(self) -> int | None:
        """In flight at once, in whole requests."""
        if self.limit is None:
            return None
        return max(0, self.limit - self._shared) // max(1, self._per_request) * self.images

    def __str__(self) -> str:
        text = (
            f"about {byte_size(self.total)}: weights {byte_size(self.weights)}, runtime {byte_size(self.runtime)}, "
            f"vision {byte_size(self.vision)}, and for each request KV cache {byte_size(self.kv_cache)} and "
            f"activations {byte_size(self.prompt)}; largest buffer {byte_size(self.largest_buffer)}"
        )
        if self.limit is None:
            return text
        return f"{text}; {byte_size(self.limit)} holds {counted(self.images_that_fit or 0, 'image')} in flight"


@dataclass(frozen=True)
class Example:
    """The first answer of the target's runtime, without a warm-up. It is about a red circle."""

    prompt: str
    answer: str
    finished: bool
    first_token_ms: float
    tokens_per_second: float | None

    def __str__(self) -> str:
        timing = Timing(self.first_token_ms, None, self.tokens_per_second)
        answer = self.answer if self.finished else f"{self.answer}..."
        return f"{answer!r} to {self.prompt!r} about a red circle; {timing}, without a warm-up"


@dataclass(frozen=True)
class Report:
    directory: str
    model_type: str | None
    device: str
    runtime: str
    findings: tuple[Finding, ...]
    skipped: tuple[Skipped, ...]
    passed: tuple[str, ...]
    runs: tuple[Run, ...] = ()
    budget: Budget | None = None
    memory: Memory | None = None
    quality: Quality | None = None
    compiles: tuple[Compile, ...] = ()
    example: Example | None = field(default=None, compare=False)
    paths: tuple[PathResult, ...] = ()
    """The runtime's answers against those of the same weights, fed as the source feeds them."""
    proof: Proof | None = None
    """In the report of a build of a type that is not listed."""
    passes: tuple[str, ...] = ()
    """The edits of its graphs that the manifest lists."""

    @property
    def ok(self) -> bool:
        return not self.errors

    @property
    def errors(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.severity == "error")

    def to_dict(self) -> dict[str, Any]:
        data = {"ok": self.ok, **asdict(self)}
        if self.memory:
            data["memory"] |= {"total": self.memory.total, "images_that_fit": self.memory.images_that_fit}
        if self.quality:
            data["quality"] |= self.quality.figures()
        return data
