"""Whether the files are there and can be read."""

import contextlib
import json
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from vlmconvert.core.textfiles import is_lfs_pointer
from vlmconvert.core.wording import listed
from vlmconvert.families import Role
from vlmconvert.kinds import Repair
from vlmconvert.modeldir.directory import Blocked, Unreadable, preprocessor_values
from vlmconvert.modeldir.files import (
    CONFIG,
    ORIGINAL_TOKENIZER,
    OVMS_GRAPH,
    PREPROCESSOR,
    PROCESSOR,
    PROPERTIES,
    SETTINGS_FILES,
    STATIC_INDEX,
    TEMPLATE_JINJA,
    TOKENIZER_CONFIG,
    TOKENIZER_FILES,
    is_vocabulary,
)
from vlmconvert.modeldir.model import Model, family_if_any

from ..check import Check, NotApplicable
from ..rule import Fault, rule

AGAIN = "Download or export the model again."


@rule("FILE001", "error", marks_faulty=True)
def missing_file(model: Model, check: Check) -> Iterator[Fault]:
    """A submodel, the tokenizer or a config is absent.

    optimum-cli continues when a tokenizer or a preprocessor cannot be converted, and an interrupted export
    leaves submodels out. The runtime then says `Could not open the file`. Without preprocessor_config.json,
    GenAI says nothing and prepares images by its built-in defaults. optimum-intel does not need the tokenizer IRs,
    so for that runtime their absence is a warning.
    """
    present = model.directory.sizes
    if not model.directory.graph_files:
        checkpoint = any(file.endswith(".safetensors") or file.startswith("pytorch_model") for file in present)
        fix = (
            "Convert it first: `vlmconvert init MODEL`."
            if checkpoint
            else "Name the folder with the openvino_*.xml files."
        )
        what = "a transformers checkpoint, not an OpenVINO model" if checkpoint else "no OpenVINO model"
        yield Fault("", f"The directory holds {what}.", fix, also=(*present, CONFIG))
        return
    if "openvino_model.xml" in present and model.file_of(Role.LANGUAGE) not in present:
        message = "The directory holds a single graph, as a text-only model has, and no vision submodel."
        yield Fault("openvino_model.xml", message, "Export with --task image-text-to-text.", also=tuple(present))
        return

    def absent(*files: str) -> list[str]:
        return [file for file in files if file not in present]

    def fault(files: list[str], role: str, fix: str, *, needed: bool = True) -> Fault:
        message = f"{listed(files)} {'is' if len(files) == 1 else 'are'} missing; {role}."
        return Fault(files[0], message, fix, severity=None if needed else "warning", also=tuple(files))

    if absent(CONFIG):
        yield fault([CONFIG], "runtimes read the family from it", AGAIN)
    for submodel in model.submodels:
        if files := absent(submodel.xml, submodel.bin):
            yield fault(files, f"that is the {submodel.name} submodel", AGAIN)
    if files := absent(*TOKENIZER_FILES):
        yield fault(files, "GenAI and OVMS need both tokenizer IRs", AGAIN, needed=model.target.genai)
    if not model.target.genai and absent(TOKENIZER_CONFIG):
        yield fault(
            [TOKENIZER_CONFIG], "optimum-intel needs it to load the tokenizer", "Copy it from the source model."
        )
    if not model.target.genai and not any(map(is_vocabulary, present)):
        yield fault(
            [ORIGINAL_TOKENIZER], "optimum-intel reads the vocabulary from it", "Copy it from the source model."
        )
    if absent(PREPROCESSOR):
        needed = True
        with contextlib.suppress(Blocked):
            needed = not preprocessor_values(model.directory, model.target).data
        if model.target.genai and (family := family_if_any(model.directory)) and family.default_preprocessor:
            return
        repair = None
        with contextlib.suppress(Blocked):
            if model.directory.values(PROCESSOR).get("image_processor"):
                repair = Repair.ALIGN_IMAGE_SETTINGS
        missing = fault(
            [PREPROCESSOR], "it says how images are prepared", "Copy it from the source model.", needed=needed
        )
        yield replace(missing, repair=repair)


@rule("FILE002", "error", marks_faulty=True)
def git_lfs_pointer(model: Model, check: Check) -> Iterator[Fault]:
    """A file is a Git LFS pointer, not its content.

    A clone made without Git LFS has 130-byte text files in place of the weights. The runtime says
    `Incorrect weights in bin file!`.
    """
    directory = model.directory
    pointers = []
    for file, size in directory.sizes.items():
        used = file.startswith("openvino_") or file in (*SETTINGS_FILES, ORIGINAL_TOKENIZER)
        with contextlib.suppress(Blocked):
            if used and size < 1024 and is_lfs_pointer(directory.start(file, 64)):
                pointers.append(file)
    if pointers:
        message = f"There are Git LFS pointers in place of {listed(pointers)}."
        yield Fault(pointers[0], message, "Run `git lfs pull`, or use `hf download`.", also=tuple(pointers))


@rule("FILE003", "error", marks_faulty=True)
def unreadable_file(model: Model, check: Check) -> Iterator[Fault]:
    """A graph or a config is cut short, does not parse, or is past the size limit.

    Runtimes fail with a parser's message that names no file. The limits are 64 MiB for a graph, 128 MiB for
    tokenizer.json, 16 MiB for other JSON and 1 MiB for a template. XML entities are refused.
    """
    directory = model.directory
    readers: dict[str, Callable[[str], object]] = {
        **dict.fromkeys((*directory.graph_files, *directory.static_graph_files), directory.graph),
        **dict.fromkeys((*SETTINGS_FILES, STATIC_INDEX, PROPERTIES), directory.values),
        OVMS_GRAPH: directory.text,
        TEMPLATE_JINJA: directory.text,
        ORIGINAL_TOKENIZER: directory.within_limit,
    }
    for file, read in readers.items():
        with check.part():
            try:
                if file in directory.sizes:
                    read(file)
            except Unreadable as error:
                yield Fault(file, f"The file {error.problem}.", f"Undo the edit, if there was one. {AGAIN}")


@rule("FILE004", "error")
def wrong_encoding(model: Model, check: Check) -> Iterator[Fault]:
    """A config was saved in a form that the runtime's JSON parser refuses.

    PowerShell writes UTF-16, which no runtime reads, and Notepad can add a byte order mark, which transformers
    refuses and GenAI skips. Python writes `NaN` and `Infinity`, which GenAI refuses and transformers reads.
    """
    directory = model.directory
    genai = model.target.genai
    for file in (*SETTINGS_FILES, TEMPLATE_JINJA):
        if file not in directory.sizes:
            continue
        with check.part():
            start = directory.start(file, 4)
            is_json = file != TEMPLATE_JINJA
            fix = "Save it yourself as UTF-8 without a byte order mark."
            encoding = json.detect_encoding(start)
            if encoding not in ("utf-8", "utf-8-sig"):
                yield Fault(
                    file,
                    f"The file is {encoding.upper()}, and runtimes read UTF-8.",
                    fix,
                    "UTF-8",
                    encoding,
                    repair=Repair.SAVE_AS_UTF8,
                )
            elif encoding == "utf-8-sig":
                message = "The file starts with a byte order mark, which transformers does not skip."
                yield Fault(
                    file, message, fix, severity="warning" if genai or not is_json else None, repair=Repair.SAVE_AS_UTF8
                )
            elif is_json and genai and not _is_strict_json(directory.values(file).data):
                yield Fault(file, "The file holds NaN or Infinity, which is not JSON.", "Write a number or null.")


def _is_strict_json(data: dict[str, Any]) -> bool:
    try:
        json.dumps(data, allow_nan=False)
    except (ValueError, RecursionError):
        return False
    return True


@rule("FILE005", "error")
def unusable_setting(model: Model, check: Check) -> Iterator[Fault]:
    """A setting that the runtime needs is absent, or is not the kind of value that it has to be.

    A size given as text or as zero makes GenAI throw a JSON type error or divide by zero. Any rule that reads such
    a value reports it under this code.
    """
    if (imaging := model.family.imaging) and imaging.layout:
        with contextlib.suppress(ValueError):  # a refused image is not a matter of settings
            imaging.layout(model.settings, model.target.typical_image, 0)
    yield from ()


@rule("FILE006", "error", after=("FILE004",))
def lost_learned_values(model: Model, check: Check) -> Iterator[Fault]:
    """config.json lacks weights that the export puts there.

    For phi3_v and llava_next, the separators between image tiles are learned vectors that live in config.json.
    Copying the source model's config over the exported one loses them. GenAI then uses zeros or uninitialised
    memory and answers differently, without an error.
    """
    if not model.family.learned_values:
        raise NotApplicable("the family keeps no weights in config.json")
    problems = []
    lengths = []
    for key, stated_length in model.family.learned_values:
        value = model.config.get(key)
        while isinstance(value, list) and len(value) == 1:
            value = value[0]
        numbers = [n for n in value if isinstance(n, float) or type(n) is int] if isinstance(value, list) else []
        embeds = None if stated_length else model.graph(Role.LANGUAGE).input("inputs_embeds")
        length = stated_length or (embeds.axis(-1) if embeds else None) or len(numbers)
        if len(numbers) != length or not any(numbers) or not all(abs(number) < math.inf for number in numbers):
            found = "is absent" if value is None else f"has {len(numbers)} values, not {length}"
            problems.append(f"{key} {'is all zero or not finite' if numbers and len(numbers) == length else found}")
            lengths.append((length, len(numbers)))
    if problems:
        fix = "Restore the config.json that the export wrote, or export again. Never copy the source model's over it."
        yield Fault(CONFIG, f"The learned {listed(problems)}.", fix, *lengths[0])
