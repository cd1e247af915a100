"""Whether the model fits its device."""

from collections.abc import Iterator

import psutil

from vlmconvert.core.wording import byte_size, counted
from vlmconvert.families import ImageLayout, Role, Size
from vlmconvert.kinds import Device
from vlmconvert.modeldir import memory
from vlmconvert.modeldir.directory import Blocked
from vlmconvert.modeldir.token_budget import ROOM_FOR_TEXT, costliest, layouts_for
from vlmconvert.runtime.devices import present_devices

from ..report.model import Memory
from ..rule import Fault, rule
from ..subject import NotApplicable, Subject

USUAL_GPU_ALLOCATION = 4_294_959_104
_SOUND = ("FILE005", "SHAPE005", "PROMPT006", "PROMPT008")


def _layout(subject: Subject, size: Size) -> ImageLayout:
    if subject.imaging.layout is None:
        raise Blocked(f"the image sizes of {subject.family.title} are not known")
    try:
        return layouts_for(subject.imaging, subject.settings, size, 1)[0]
    except ValueError as reason:
        raise Blocked(f"an image of {size} is refused: {reason}") from reason


def _device_limit(subject: Subject, name: str) -> int | None:
    device = subject.target.device
    if device == Device.CPU:
        return psutil.virtual_memory().total if name == "memory" else None
    limit: int | None = getattr(present_devices().get(device), name, None)
    return limit


@rule("MEM001", "error", after=_SOUND)
def does_not_fit_in_memory(subject: Subject) -> Iterator[Fault]:
    """Weights, KV cache and the images in flight need more memory than the device has.

    A GPU that runs short may only say `ProgramBuilder build failed` as it loads, or
    `UR_RESULT_ERROR_OUT_OF_RESOURCES` under load. The figure is an estimate, whose error on a CPU is given in the
    page on devices. Against a stated limit the finding is an error. Against this machine's own device it is a
    warning, since the model may be meant for another.
    """
    target, sizes, language = subject.target, subject.directory.sizes, subject.graph(Role.LANGUAGE)
    layout = _layout(subject, target.typical_image)
    prompt = target.max_prompt_len or target.images * layout.rows + 4 * ROOM_FOR_TEXT
    tokens = prompt + (target.min_response_len or memory.ANSWER_TOKENS)
    limit = target.memory or _device_limit(subject, "memory")
    repacked = memory.repacked_bytes(subject) if target.device == Device.CPU else 0
    estimate = subject.memory = Memory(
        weights=sum(sizes.get(submodel.bin, 0) for submodel in subject.submodels),
        runtime=int(memory.RUNTIME_BYTES) + repacked + memory.layer_activations(language, prompt),
        kv_cache=memory.cache_bytes(language, tokens),
        kv_cache_tokens=tokens,
        per_image=memory.vision_bytes(subject, layout),
        largest_buffer=max([memory.largest_constant(subject)[0], *memory.mask_bytes(subject, layout)]),
        images=target.images,
        requests=target.concurrency or 1,
        limit=limit,
    )
    if limit is None:
        raise Blocked(
            f"this machine has no {target.device.plugin}; state target.memory, or `vlmconvert validate --memory`"
        )
    if estimate.total > limit:
        load = counted(estimate.requests * estimate.images, "image")
        need = f"about {byte_size(estimate.total)}, and the device has {byte_size(limit)}"
        message = f"With {load} of {target.typical_image} in flight it needs {need}."
        fix = f"Allow at most {counted(estimate.images_that_fit or 0, 'image')} in flight, or use smaller ones."
        if not estimate.images_that_fit:
            fix = f"The weights alone take {byte_size(estimate.weights)}. Use a smaller model or another device."
        yield Fault("", message, fix, limit, estimate.total, None if target.memory else "warning")


@rule("MEM002", "error", after=_SOUND)
def buffer_too_large(subject: Subject) -> Iterator[Fault]:
    """One weight or one attention mask is larger than the GPU allows for a single buffer.

    The GPU plugin says `Exceeded max size of memory object allocation`. The limit is the stated one, else the
    device's, else the 4.29 GB of OpenVINO's issues 30077 and 36386. Qwen's mask grows with the square of the image.
    GenAI can do without that mask on some GPUs, so there it is a warning, as it is for sizes beyond the stated one.
    """
    target = subject.target
    if target.device != Device.GPU:
        raise NotApplicable("it concerns the GPU")
    limit = target.max_allocation or _device_limit(subject, "max_allocation") or USUAL_GPU_ALLOCATION
    allowed = f"and one buffer may have {byte_size(limit)}"
    size, file = memory.largest_constant(subject)
    if size > limit:
        yield Fault(
            file, f"One weight takes {byte_size(size)}, {allowed}.", "Compress this submodel further.", limit, size
        )
    _layout(subject, target.typical_image)
    for image in (target.typical_image, costliest(subject.imaging, subject.settings)[0]):
        if (size := max(memory.mask_bytes(subject, _layout(subject, image)), default=0)) > limit:
            certain = image == target.typical_image and not target.genai
            message = f"For an image of {image} the attention mask takes {byte_size(size)}, {allowed}."
            fix = "Cap the image size: `vlmconvert fix DIR -o NEW --max-prompt-len 4096`."
            yield Fault(subject.settings.preprocessor.file, message, fix, limit, size, None if certain else "warning")
            return
