"""A loaded model that can be talked to, in either runtime."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from PIL.Image import Image, Resampling

from vlmconvert.families import Array, PixelGrid, Settings, Size
from vlmconvert.kinds import Backend, Device, Runtime
from vlmconvert.modeldir.prompts import NO_CONTEXT, Codec, Context, Prompter
from vlmconvert.modeldir.static_set import StaticShapes

_CLOSE = 1.0


@dataclass(frozen=True)
class GraphSetup:
    """What driving the graphs without a runtime takes."""

    settings: Settings
    template: str
    special_tokens: dict[str, str]
    stop_ids: tuple[int, ...]
    shapes: StaticShapes | None
    static_submodels: tuple[str, ...]


@dataclass(frozen=True)
class Load:
    """What to load, and how."""

    folder: Path
    prompter: Prompter
    device: Device
    backend: Backend = Backend.DEFAULT
    properties: dict[str, Any] = field(default_factory=dict)
    trust_remote_code: bool = False
    graphs: GraphSetup | None = None
    stands_in_for: Device | None = None
    """The target's device, if this machine lacks it and the CPU does its work."""
    gpu: int | None = None
    is_steered: bool = True
    """Whether the penalties and such in the directory's generation config apply."""
    pixel_grid: PixelGrid | None = None
    served_template: str | None = None
    """Each prompt is then made as OVMS makes it, with this template."""
    json_schema: str | None = None
    """Answers to a user's questions fit it."""

    def scaled(self, image: Image) -> Image:
        """As the source scales it, where the runtime would not."""
        return image.resize(self.pixel_grid.fitted(Size(*image.size)), Resampling.BICUBIC) if self.pixel_grid else image

    @property
    def device_name(self) -> str:
        """As OpenVINO takes it, such as `GPU.1`."""
        is_numbered = self.device == Device.GPU and self.gpu is not None
        return f"{self.device.plugin}.{self.gpu}" if is_numbered else self.device.plugin

    @property
    def hardware_word(self) -> str:
        return Device.CPU if self.stands_in_for else self.device_name.lower()

    @property
    def hardware(self) -> Device:
        """The device that really computes."""
        return Device.CPU if self.stands_in_for else self.device

    @property
    def path(self) -> str:
        """As a report names it."""
        if self.device == Device.NPU:
            return "npu"
        return {Backend.PAGED: "paged", Backend.SDPA: "sdpa", Backend.DEFAULT: "default"}[self.backend]

    @property
    def runtime_name(self) -> str:
        if self.graphs:
            return "static graphs"
        return Runtime.GENAI.value if self.prompter.genai else Runtime.OPTIMUM.value

    @property
    def device_text(self) -> str:
        if self.stands_in_for is None:
            return self.device_name
        if self.device == Device.NPU:
            return "the NPU plugin's pipeline, executed by the CPU"
        return f"CPU, as no {self.stands_in_for.plugin} was found"


@dataclass(frozen=True)
class Timing:
    first_token_ms: float
    image_ms: float | None
    """The part of that in which the images were prepared and encoded."""
    tokens_per_second: float | None
    """After the first token."""

    def __str__(self) -> str:
        then = f", then {self.tokens_per_second:.1f} tokens/s" if self.tokens_per_second else ""
        return f"first token after {self.first_token_ms:,.0f} ms{then}"


class Stopwatch:
    """Started when a question is put."""

    def __init__(self) -> None:
        self._began = time.perf_counter()
        self._tokens: list[float] = []

    @property
    def elapsed_ms(self) -> float:
        return 1000 * (time.perf_counter() - self._began)

    def note_token(self) -> None:
        self._tokens.append(self.elapsed_ms)

    def timing(self, image_ms: float | None) -> Timing:
        stamps = self._tokens or [self.elapsed_ms]
        decoding_ms = stamps[-1] - stamps[0]
        return Timing(stamps[0], image_ms, 1000 * (len(stamps) - 1) / decoding_ms if decoding_ms else None)


@dataclass(frozen=True)
class Answer:
    text: str
    tokens: list[int]
    score: float
    """The summed log-probability, which tells apart two answers that share their tokens."""
    prompt_tokens: int
    finished: bool
    """False if it was cut at a limit."""
    image_rows: int | None = None
    timing: Timing | None = field(default=None, compare=False)
    rivals: tuple[dict[int, float], ...] = field(default=(), compare=False)
    """For each token, those that came close, each with the nats that it lacked. GenAI does not tell."""


def rivals_in(logits: Array) -> dict[int, float]:
    gaps = logits.max() - logits
    return {id: float(gaps[id]) for id in (gaps <= _CLOSE).nonzero()[0].tolist()}


class Unsupported(Exception):
    """The runtime has no way to put this conversation to this family."""


def refuse_schema(json_schema: str | None) -> None:
    if json_schema:
        raise Unsupported("Only GenAI can hold an answer to a JSON schema")


class Session(Protocol):
    load_seconds: float

    @property
    def codec(self) -> Codec: ...

    def forget(self, context: Context = NO_CONTEXT) -> None:
        """Begin a new conversation."""

    def constrain(self, json_schema: str | None) -> None:
        """Later answers fit this schema. Raises Unsupported."""

    def amend(self, answer: str) -> None:
        """Keep this in the conversation in place of the last answer."""

    def say(
        self, text: str, images: Sequence[Image], max_new_tokens: int, on_text: Callable[[str], None] | None = None
    ) -> Answer:
        """Answer greedily."""
