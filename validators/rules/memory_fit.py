"""Whether the model fits its device."""

from collections.abc import Iterator
from dataclasses import replace

from vlmconvert.core.wording import byte_size, counted
from vlmconvert.families import Settings, Size
from vlmconvert.kinds import Repair
from vlmconvert.modeldir import memory
from vlmconvert.modeldir.directory import Blocked
from vlmconvert.modeldir.model import Model
from vlmconvert.modeldir.target import Target
from vlmconvert.modeldir.token_budget import cap_within, costliest, layouts_for, with_changes

from ..check import Check, require_gpu
from ..evidence import MAX_ALLOCATION, MEMORY
from ..rule import Fault, rule

USUAL_GPU_ALLOCATION = 4_294_959_104
_PROMPT_LIMITS = (4096, 2048, 1024, 512, 256)
_SOUND = ("FILE005", "SHAPE005", "PROMPT006", "PROMPT008")


@rule("MEM001", "error", needs=[MEMORY], after=_SOUND)
def does_not_fit_in_memory(model: Model, check: Check) -> Iterator[Fault]:
    """Weights, KV cache and the images in flight need more memory than the device has.

    A GPU that runs out of memory may only say `ProgramBuilder build failed` as it loads, or
    `UR_RESULT_ERROR_OUT_OF_RESOURCES` under load. The figure is an estimate, whose error on a CPU is given in the
    page on devices. Against a stated limit the finding is an error. Against this machine's own device it is a
    warning, since the model may be meant for another.
    """
    target = model.target
    estimate = check.read(MEMORY)
    limit = estimate.limit
    if limit is None:
        raise Blocked(
            f"this machine has no {target.hardware_name}", "state target.memory, or `vlmconvert validate --memory`"
        )
    if estimate.total > limit:
        load = counted(estimate.requests * estimate.images, "image")
        need = f"about {byte_size(estimate.total)}, and the device has {byte_size(limit)}"
        message = f"With {load} of {target.typical_image} in flight it needs {need}."
        if estimate.weights > limit:
            fix = f"The weights alone take {byte_size(estimate.weights)}. Use a smaller model or another device."
        elif fitting := (estimate.images_that_fit or 0) // max(1, estimate.images):
            fix = (
                f"Allow at most {counted(fitting, 'request')} at once, with target.concurrency. Or use smaller images."
            )
        else:
            fix = "Use fewer or smaller images in a prompt, a shorter prompt limit or a smaller model."
        yield Fault("", message, fix, limit, estimate.total, None if target.memory else "warning")


@rule("MEM002", "error", needs=[MAX_ALLOCATION], concerns=require_gpu, after=_SOUND)
def buffer_too_large(model: Model, check: Check) -> Iterator[Fault]:
    """One weight or one attention mask is larger than the GPU allows for a single buffer.

    The GPU plugin says `Exceeded max size of memory object allocation`. The limit is the stated one, else the
    device's, else the 4.29 GB of OpenVINO's issues 30077 and 36386. Qwen's mask spans all images of a prompt,
    and grows with the square of their pixels. GenAI can do without that mask on some GPUs, so there it is a warning, as
    it is for sizes beyond the stated one.
    """
    target = model.target
    limit = check.read(MAX_ALLOCATION) or USUAL_GPU_ALLOCATION
    allowed = f"and one buffer may have {byte_size(limit)}"
    size, file = memory.largest_constant(check.graphs())
    if size > limit:
        yield Fault(
            file, f"One weight takes {byte_size(size)}, {allowed}.", "Compress this submodel further.", limit, size
        )
    model.layout(target.typical_image)
    for image in (target.typical_image, costliest(model.imaging, model.settings)[0]):
        if (size := _mask_bytes(model, model.settings, image)) > limit:
            certain = image == target.typical_image and not target.genai
            capped = _target_with_smaller_masks(model, limit)
            yield Fault(
                model.settings.preprocessor.file,
                f"For {counted(target.images, 'image')} of {image} the attention mask takes {byte_size(size)}, "
                f"{allowed}.",
                "Send smaller images, or fewer in one prompt.",
                limit,
                size,
                None if certain else "warning",
                repair=Repair.CAP_IMAGES if capped else None,
                repair_for=capped,
            )
            return


def _mask_bytes(model: Model, settings: Settings, image: Size) -> int:
    (layout,) = layouts_for(model.imaging, settings, image, 1)
    return max(memory.encoder_of(model).mask_bytes(layout, model.target.images, model.target), default=0)


def _target_with_smaller_masks(model: Model, limit: int) -> Target | None:
    """The target with the highest usual prompt limit whose cap on images keeps every mask within `limit`."""
    for tokens in _PROMPT_LIMITS:
        target = replace(model.target, max_prompt_len=tokens)
        if changes := cap_within(model.imaging, model.settings, target, tokens):
            settings = with_changes(model.settings, changes)
            if _mask_bytes(model, settings, costliest(model.imaging, settings)[0]) <= limit:
                return target
    return None
