"""Advise `vlmconvert fix` where one of its repairs can be made, in a command that names the target."""

import shlex
from typing import Any

from vlmconvert.core.toolchains import OLDEST_OPENVINO
from vlmconvert.kinds import Repair
from vlmconvert.modeldir.files import TEMPLATE_JINJA, TOKENIZER, is_vocabulary
from vlmconvert.modeldir.model import Model, model_for
from vlmconvert.modeldir.target import Target

from .rule import Fault

_WHAT_IT_DOES = {
    Repair.SAVE_AS_UTF8: "saves the file as UTF-8",
    Repair.ALIGN_IMAGE_SETTINGS: "writes the image settings that the runtime uses to both files",
    Repair.CORRECT_PATCH_POSITIONS: "builds the right positions into the graph",
    Repair.RUN_PASSES: "corrects that without changing a weight",
    Repair.ALIGN_TEMPLATES: f"copies {TEMPLATE_JINJA} to every place",
    Repair.CONVERT_TOKENIZER: "converts the tokenizer again",
    Repair.ADD_STOP_TOKEN: "adds the stop token",
    Repair.REMOVE_GENERATION_SETTINGS: "removes the setting",
    Repair.CAP_IMAGES: "caps the image size",
    Repair.WRITE_SERVER_GRAPH: "writes the file",
}
RESTORE_VALUE = "Restore the value from the source model, or export again."
_TARGET_FLAGS = ("device", "runtime", "runtime_version", "image_size", "images", "max_prompt_len")


def fix_command(model: Model, target: Target | None = None) -> str:
    """Return the command in backticks, with a flag for each setting that it would not take from the directory."""
    target = target or model.target
    flags: dict[str, Any] = {}
    for name in _TARGET_FLAGS:
        attribute = "device_word" if name == "device" else name
        wanted = getattr(target, attribute)
        if wanted != getattr(model_for(model.directory, **flags).target, attribute):
            flags[name] = wanted
    words = [f"--{name.replace('_', '-')} {shlex.quote(str(value))}" for name, value in flags.items()]
    return f"`{' '.join(['vlmconvert fix DIR -o NEW', *words])}`"


def is_possible(repair: Repair, model: Model) -> bool:
    """What a repair needs whichever rule asks for it. A rule checks the rest itself."""
    directory = model.directory
    if repair == Repair.CONVERT_TOKENIZER or (repair == Repair.ALIGN_TEMPLATES and TOKENIZER in directory.sizes):
        has_vocabulary = any(is_vocabulary(file) and not directory.is_faulty(file) for file in directory.sizes)
        return has_vocabulary and not model.target.is_before(OLDEST_OPENVINO)
    return True


def with_repair(fault: Fault, repair: Repair, model: Model) -> str:
    """Return the text of a fix that offers the repair first."""
    command = fix_command(model, fault.repair_for)
    return f"Run {command}, which {_WHAT_IT_DOES[repair]}. Or {fault.fix[0].lower()}{fault.fix[1:]}"
