"""Where and how a directory is meant to run."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from vlmconvert.core.errors import UsageError
from vlmconvert.core.wording import listed
from vlmconvert.families import Family, Size, UnusableValue, Values
from vlmconvert.kinds import DEVICE_WORDS, Device, Npu, Runtime
from vlmconvert.modeldir.npu import NPU_PROMPT_LEN, NPU_RESPONSE_LEN, parse_npu

DEFAULT_IMAGE_SIZE = Size(448, 448)
MOST_IMAGES = 64
LONGEST_SIDE = 32768

T = TypeVar("T")


@dataclass(frozen=True)
class Target:
    device: Device
    runtime: Runtime
    runtime_version: str | None = None
    image_size: Size | None = None
    images: int = 1
    max_prompt_len: int | None = None
    min_response_len: int | None = None
    memory: int | None = None
    max_allocation: int | None = None
    concurrency: int | None = None
    """Requests in flight at once."""
    properties: dict[str, Any] = field(default_factory=dict)
    """Those that the user means to load with."""
    npus: tuple[Npu, ...] = ()
    """The generations to compile for."""
    gpu: int | None = None
    """Which of several GPUs. Without a number, OpenVINO takes the first."""
    device_is_stated: bool = field(default=True, compare=False)

    @property
    def device_name(self) -> str:
        """As OpenVINO takes it, such as `GPU.1`."""
        return self.device.plugin if self.gpu is None else f"{self.device.plugin}.{self.gpu}"

    @property
    def device_word(self) -> str:
        """As recipes and commands take it."""
        return self.device_name.lower()

    @property
    def hardware_name(self) -> str:
        """For saying that a machine lacks it. Another maker's GPU does not count."""
        return f"Intel {self.device_name}" if self.device == Device.GPU else self.device_name

    @property
    def genai(self) -> bool:
        return self.runtime.uses_genai

    @property
    def pages_attention(self) -> bool:
        """Whether the runtime tries its paged-attention rewrite on the language model."""
        return self.genai and self.device != Device.NPU

    def is_before(self, first: tuple[int, int]) -> bool:
        """Whether the runtime is GenAI, in a release that is stated and older than `first`."""
        return self.genai and (release(self.runtime_version or "") or first) < first

    @property
    def typical_image(self) -> Size:
        return self.image_size or DEFAULT_IMAGE_SIZE


def parse_size(text: str) -> Size:
    """`448x448`, `448 × 448` or `448`. Raises ValueError."""
    match = re.fullmatch(r"\s*([0-9]{1,6})\s*(?:px)?\s*(?:[x×✕*,]\s*([0-9]{1,6})\s*(?:px)?)?\s*", text, re.IGNORECASE)
    size = Size(int(match[1]), int(match[2] or match[1])) if match else None
    if size is None or not 1 <= min(size) <= max(size) <= LONGEST_SIDE:
        raise ValueError(f"{text!r} is not a width and height from 1 to {LONGEST_SIDE}, such as 448x448")
    return size


def parse_bytes(text: str) -> int:
    """`8GB`, `7.5 GiB` or `512 MB`. Raises ValueError."""
    match = re.fullmatch(
        r"\s*([0-9]{1,15}(?:\.[0-9]{1,9})?|[0-9]{1,9},[0-9]{1,2})\s*([kmgt]?)(i?)(b?)\s*", text, re.IGNORECASE
    )
    size = (
        float(match[1].replace(",", ".")) * (1024 if match[3] else 1000) ** " kmgt".index(match[2].lower() or " ")
        if match
        else 0
    )
    if size < 1e5:  # a bare 8 means gigabytes to its writer, and we do not guess
        raise ValueError(f"{text!r} is not an amount of memory with a unit, such as 8GB")
    return int(size)


def release(version: str) -> tuple[int, int] | None:
    """The year and number of an OpenVINO release."""
    match = re.match(r"v?(20[0-9]{2})\.([0-9]{1,2})(?![0-9])", version.strip())
    return (int(match[1]), int(match[2])) if match else None


def resolve_target(
    recipe: Values,
    family: Family | None,
    *,
    device: str | None = None,
    runtime: str | None = None,
    runtime_version: str | None = None,
    image_size: str | tuple[int, int] | None = None,
    images: int | None = None,
    max_prompt_len: int | None = None,
    memory: str | int | None = None,
    max_allocation: str | int | None = None,
    concurrency: int | None = None,
    properties: dict[str, Any] | None = None,
    npu: str | Iterable[str] = (),
) -> Target:
    """Arguments win over the recipe, and the recipe over the defaults. Only arguments are refused."""
    npus = given_npus(npu)
    device_word = _device_word(device, "npu" if npus else recipe.get("target.device"))
    kind, _, gpu = (device_word or Device.CPU).partition(".")
    chosen_device = Device(kind)
    if npus and chosen_device != Device.NPU:
        raise UsageError(f"An NPU generation is named, but the device is {chosen_device}.", "Leave one of them out.")
    chosen_runtime = _runtime(runtime, recipe.get("target.runtime"))
    if runtime_version is not None and not release(runtime_version):
        raise UsageError(f"{runtime_version!r} is not an OpenVINO release.", "Write it as, say, 2025.4.")
    if images is not None and not 0 <= images <= MOST_IMAGES:
        raise UsageError(f"The number of images is {images}.", f"Give 0 to {MOST_IMAGES}.")
    if max_prompt_len is not None and max_prompt_len < 1:
        raise UsageError(f"The prompt limit is {max_prompt_len}.", "Give a positive number of tokens.")
    if concurrency is not None and concurrency < 1:
        raise UsageError(f"The concurrency is {concurrency}.", "Give a positive number of requests.")
    max_prompt_len = max_prompt_len or _stated(Values("", properties or {}), "DEVICE_PROPERTIES.NPU.MAX_PROMPT_LEN")
    stated_version = str(recipe.get("target.runtime_version"))
    on_npu = chosen_device == Device.NPU
    return Target(
        device=chosen_device,
        runtime=chosen_runtime or (family.runtimes[0] if family else Runtime.GENAI),
        runtime_version=runtime_version or (stated_version if release(stated_version) else None),
        image_size=_parsed(
            parse_size,
            Size(*image_size) if isinstance(image_size, tuple) else image_size,
            recipe.get("prompt.image_size"),
        ),
        images=images if images is not None else _stated(recipe, "prompt.images", MOST_IMAGES) or 1,
        max_prompt_len=max_prompt_len
        or _stated(recipe, "prompt.max_prompt_len")
        or (NPU_PROMPT_LEN if on_npu else None),
        min_response_len=_stated(recipe, "prompt.min_response_len") or (NPU_RESPONSE_LEN if on_npu else None),
        memory=_parsed(parse_bytes, memory, recipe.get("target.memory")),
        max_allocation=_parsed(parse_bytes, max_allocation, recipe.get("target.max_allocation")),
        concurrency=concurrency or _stated(recipe, "target.concurrency"),
        properties=properties or {},
        npus=npus or (_stated_npus(recipe) if on_npu else ()),
        gpu=int(gpu) if gpu else None,
        device_is_stated=device_word is not None,
    )


def _device_word(given: str | None, stated: object) -> str | None:
    if given is None:
        return next((word for word in DEVICE_WORDS if word == stated), None)
    if given.lower() not in DEVICE_WORDS:
        raise UsageError(f"{given!r} is not a device.", "Choose cpu, gpu or npu, or one of several GPUs, as in gpu.1.")
    return given.lower()


def given_npus(given: str | Iterable[str]) -> tuple[Npu, ...]:
    names = [name for text in ([given] if isinstance(given, str) else given) for name in str(text).split(",")]
    try:
        chosen = set(map(parse_npu, names))
    except ValueError as error:
        raise UsageError(f"{error}.") from error
    return tuple(npu for npu in Npu if npu in chosen)


def _stated_npus(recipe: Values) -> tuple[Npu, ...]:
    stated = recipe.get("target.npu")
    return tuple(npu for npu in Npu if isinstance(stated, list) and npu in stated)


def _runtime(given: str | None, stated: object) -> Runtime | None:
    if given is None:
        return next((runtime for runtime in Runtime if runtime == stated), None)
    if given.lower() not in tuple(Runtime):
        raise UsageError(f"{given!r} is not a runtime.", f"Choose {listed(Runtime, 'or')}.")
    return Runtime(given.lower())


def _parsed(parse: Callable[[str], T], given: object, stated: object) -> T | None:
    try:
        return parse(str(stated if given is None else given))
    except ValueError as error:
        if given is None:
            return None
        raise UsageError(f"{error}.") from error


def _stated(recipe: Values, key: str, most: int = 1 << 24) -> int | None:
    try:
        return recipe.count(key, most=most)
    except UnusableValue:
        return None
