"""The faults of runtimes that a directory's files show it to be open to."""

from collections.abc import Iterator

from vlmconvert.core.wording import listed
from vlmconvert.families import submodels_of
from vlmconvert.kinds import Correction, Device, Repair, Runtime, Severity
from vlmconvert.modeldir.corrections import (
    has_correction,
    needed_corrections,
    sliding_window,
    wrong_in_runtime,
)
from vlmconvert.modeldir.files import CONFIG, PREPROCESSOR, TEMPLATE_JINJA
from vlmconvert.modeldir.model import Model
from vlmconvert.modeldir.npu import NPU_PROMPT_LEN, NPU_RESPONSE_LEN
from vlmconvert.modeldir.speedups import FOR_THE_CPU, speedups_in

from ..check import Check, require_gpu
from ..rule import Fault, rule

_EFFECTS = {
    Correction.PROMPT_POSITIONS: "Without paged attention, as on the NPU, an answer's tokens get wrong positions.",
    Correction.SLIDING_WINDOW: "On the NPU, its sliding window counts empty slots and so hides the prompt's start.",
    Correction.IMAGE_FEATURES: (
        "On the NPU, an image's features never reach its first layers. Without paged attention, text alone fails."
    ),
    Correction.POSITION_ORDER: "GenAI gives it the positions of an image's tokens in another order than it reads them.",
    Correction.LATER_TURNS: "Without paged attention, a chat's later turns get wrong positions after an image.",
    Correction.LEARNED_POSITIONS: "In each later turn of a chat, GenAI adds an image's positions to it again.",
    Correction.TABLE_ORDER: "It gives the patches of an image other positions than the model was trained with.",
    Correction.TILE_ORDER: "GenAI lays the tiles of an oblong image out sideways.",
    Correction.GRID_ORDER: "GenAI cuts a small image into another grid of tiles than the source does.",
    Correction.SEVERAL_IMAGES: "It fails on a prompt with several images, and sees only the start of a large image.",
    Correction.SERVED_PROMPT: "OVMS puts a line end after each image, which the source's prompt does not have.",
}
_FILES = {Correction.GRID_ORDER: PREPROCESSOR, Correction.SERVED_PROMPT: TEMPLATE_JINJA}


def _severity(model: Model, correction: Correction) -> Severity | None:
    """An error if every answer about an image is wrong on the target, and None if none is."""
    target = model.target
    on_npu = target.genai and target.device == Device.NPU
    match correction:
        case Correction.SEVERAL_IMAGES | Correction.TABLE_ORDER:
            return "error"
        case Correction.SERVED_PROMPT:
            return "warning" if target.runtime == Runtime.OVMS else None
        case _ if not target.genai:
            return None
        case Correction.POSITION_ORDER:
            return "error"
        case Correction.SLIDING_WINDOW:
            slots = (target.max_prompt_len or NPU_PROMPT_LEN) + (target.min_response_len or NPU_RESPONSE_LEN)
            return "error" if on_npu and (sliding_window(model.family, model.config) or slots) < slots else None
        case Correction.PROMPT_POSITIONS | Correction.IMAGE_FEATURES if on_npu:
            return "error"
        case Correction.TILE_ORDER | Correction.GRID_ORDER:
            return "warning"
    return None if target.runtime == Runtime.OVMS else "warning"


@rule("PATH002", "error", after=("FILE005", "RT001", "SHAPE005"))
def runtime_fault_not_corrected(model: Model, check: Check) -> Iterator[Fault]:
    """The runtime would answer otherwise than the source, and the directory lacks the pass that corrects that.

    Every export by optimum-cli lacks these passes. The model still answers fluently. It is an error where every answer
    about an image is affected, and a warning where only some images, turns or paths are.
    """
    needed = needed_corrections(model.family, model.settings, model.target)
    for correction in (each for each in Correction if each in needed):
        with check.part():
            severity = _severity(model, correction)
            if severity and correction in model.passes_off:
                check.leave_out(f"the recipe switched the pass {correction} off")
            elif severity and not has_correction(model, correction):
                file = _FILES.get(correction) or model.file_of(submodels_of(correction)[0])
                repair = Repair.CONVERT_TOKENIZER if correction == Correction.SERVED_PROMPT else Repair.RUN_PASSES
                fix = "Build the model again with vlmconvert."
                yield Fault(file, _EFFECTS[correction], fix, correction.value, severity=severity, repair=repair)


@rule("PATH003", "error", after=("FILE005", "RT001"))
def wrong_in_this_runtime(model: Model, check: Check) -> Iterator[Fault]:
    """optimum-intel answers wrongly about images with this directory, and no pass can correct that.

    It swaps the rows and columns of LLaVA-NeXT's oblong grids, and numbers Qwen3-Omni's image tokens like text. A
    Phi-3-vision that was built for GenAI expects its tiles in GenAI's order.
    """
    if cause := wrong_in_runtime(model.family, model.settings, model.target):
        other = "" if model.family.optimum_fault else " Or build it again with target.runtime: optimum."
        yield Fault(CONFIG, f"{cause}, so answers about images are wrong.", f"Use the runtime genai.{other}")


@rule("PATH005", "warning", concerns=require_gpu, after=("FILE005",))
def built_for_the_cpu(model: Model, check: Check) -> Iterator[Fault]:
    """The vision encoder has passes for the CPU, which keep a GPU from using its own kernel for Qwen's attention.

    GenAI asks the GPU plugin for that kernel, and the plugin finds the layers by their masks. The answers stay right.
    """
    name = model.family.vision_attention_in
    made = [speedup for speedup in speedups_in(model.graph(name)) if speedup in FOR_THE_CPU]
    if made and not model.family.carried:
        message = f"The encoder has {listed(made)}, so the GPU cannot use its own attention kernel."
        yield Fault(model.file_of(name), message, "Build the model with target.device: gpu.", repair=Repair.RUN_PASSES)
