"""Changes to a model directory that cannot make it worse. Builds end with them, and `fix` offers them."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from vlmconvert.core import textfiles
from vlmconvert.core.hashes import sha256_of
from vlmconvert.core.toolchains import Toolchain, library_versions, with_openvino
from vlmconvert.core.wording import listed
from vlmconvert.families import UnusableValue
from vlmconvert.kinds import Runtime
from vlmconvert.modeldir.chat_template import template_copies
from vlmconvert.modeldir.directory import Blocked, ModelDirectory, open_directory, preprocessor_values
from vlmconvert.modeldir.files import (
    CONFIG,
    GENERATION,
    ORIGINAL_TOKENIZER,
    PREPROCESSOR,
    PROCESSOR,
    SETTINGS_FILES,
    TEMPLATE_JINJA,
    TOKENIZER_FILES,
    is_tokenizer_file,
)
from vlmconvert.modeldir.target import Target, release
from vlmconvert.modeldir.token_budget import cap_within, costliest
from vlmconvert.runtime import tokenizer_stages as stages
from vlmconvert.runtime.stop_tokens import end_of_turn, stop_ids
from vlmconvert.runtime.tokenizer_inspection import probe_of
from vlmconvert.validators.rules.prompt_budget import prompt_limit
from vlmconvert.validators.subject import NotApplicable, Subject, family_if_any

from .. import cache
from ..jobs import JobRunner
from .tokenizer_ir_job import ConvertTokenizer, write_tokenizer_irs

_CANNOT_TELL = (Blocked, NotApplicable, UnusableValue)


def update_json(path: Path, changes: dict[str, Any]) -> None:
    textfiles.write_json(path, (textfiles.read_json_object(path) if path.exists() else {}) | changes)


def save_as_utf8(folder: Path) -> Iterator[str]:
    for file in (*SETTINGS_FILES, TEMPLATE_JINJA, ORIGINAL_TOKENIZER):
        path = folder / file
        data = path.read_bytes() if path.is_file() else b""
        if textfiles.encoding_of(data) != "utf-8-sig" or data.startswith("\ufeff".encode()):
            with contextlib.suppress(UnicodeDecodeError):
                path.write_bytes(textfiles.decode(data).encode())
                yield f"Saved {file} as UTF-8 without a byte order mark."


def flatten_preprocessor(folder: Path, target: Target) -> Iterator[str]:
    """Give both copies of the image settings the values that the target's runtime uses."""
    directory = open_directory(folder)
    with contextlib.suppress(Blocked):
        nested = directory.values(PROCESSOR, optional=True).get("image_processor")
        flat = directory.values(PREPROCESSOR, optional=True).data
        if isinstance(nested, dict) and any(flat.get(key) != value for key, value in nested.items()):
            used = preprocessor_values(directory, target).data if flat else nested
            set_image_settings(directory, used)
            yield f"Wrote the same image settings to {PREPROCESSOR} and {PROCESSOR}."


def set_image_settings(directory: ModelDirectory, changes: dict[str, Any]) -> None:
    update_json(directory.path / PREPROCESSOR, changes)
    if isinstance(nested := directory.values(PROCESSOR, optional=True).get("image_processor"), dict):
        update_json(directory.path / PROCESSOR, {"image_processor": nested | changes})


def editable_template(folder: Path) -> tuple[str, str] | None:
    """The file and text of the copy that a person would edit: chat_template.jinja first, the IR's last."""
    directory = open_directory(folder)
    for runtime in (Runtime.OPTIMUM, Runtime.GENAI):
        with contextlib.suppress(Blocked):
            if copies := template_copies(directory, runtime):
                file = TEMPLATE_JINJA if TEMPLATE_JINJA in copies else next(iter(copies))
                return file, copies[file]
    return None


def align_templates(folder: Path) -> Iterator[str]:
    """In the text files. The tokenizer IR gets its copy by being converted again."""
    origin, template = editable_template(folder) or ("", "")
    with contextlib.suppress(Blocked):
        copies = template_copies(open_directory(folder), Runtime.OPTIMUM) | {TEMPLATE_JINJA: template}
        differing = [file for file, copy in copies.items() if copy != template]
        for file in differing:
            update_json(folder / file, {"chat_template": template})
        if template and origin != TEMPLATE_JINJA:
            (folder / TEMPLATE_JINJA).write_bytes(template.encode())
        if differing:
            yield f"Copied the template in {origin} to {listed(differing)}."


def convert_tokenizer(
    folder: Path, output: Path, target: Target, toolchain: Toolchain, runner: JobRunner, *, trusted: bool
) -> None:
    """Write the tokenizer IRs to `output`, and beside them the template as they hold it."""
    template = (editable_template(folder) or (None, None))[1]
    family = family_if_any(open_directory(folder))
    moves_start = not (family and family.always_adds_start)
    request = ConvertTokenizer(folder, output, template, trusted, target.genai, moves_start)
    toolchain = with_openvino(toolchain, release(target.runtime_version or ""))
    outputs = [output / file for file in TOKENIZER_FILES]
    if template:
        outputs.append(output / TEMPLATE_JINJA)
    inputs = {
        path.name: sha256_of(path)
        for path in sorted(folder.iterdir())
        if is_tokenizer_file(path.name) or path.suffix == ".py"
    }
    key = cache.key("tokenizer", inputs, template, trusted, target.genai, moves_start, library_versions(toolchain.pins))
    if not cache.restore(key, output):
        runner.run(write_tokenizer_irs, request, "Converting the tokenizer", toolchain)
        cache.store(key, "tokenizer IRs", outputs)
    list(align_templates(output))


def fit_prompts(folder: Path, target: Target, *, is_building: bool) -> Iterator[str]:
    """The repairs that need a working tokenizer: the stop token, and the cap on image size.

    A build caps images to a stated prompt limit only; `fix` also caps them to the context length.
    """
    directory = open_directory(folder)
    for file in [file for file in directory.sizes if file.endswith("_model.xml") and is_building]:
        del directory.sizes[file]  # in a build they may still be being written, and the settings say enough
    subject = Subject(directory, target)
    with contextlib.suppress(*_CANNOT_TELL):
        (id, token), stops = end_of_turn(subject), stop_ids(subject)
        if id not in stops:
            update_json(folder / GENERATION, {"eos_token_id": [*stops, id]})
            yield f"Added {token}, with which the template ends a turn, to the stop tokens."
    with contextlib.suppress(*_CANNOT_TELL, ValueError):
        limit = prompt_limit(subject)[0]
        if limit and subject.imaging.layout and (target.max_prompt_len or not is_building):
            # The template, and what the tokenizer puts around the images beyond their formula.
            images = target.images * costliest(subject.imaging, subject.settings)[1]
            room = limit - (probe_of(subject)[stages.LENGTHS].costliest - images)
            if changes := cap_within(subject.imaging, subject.settings, target, room):
                set_image_settings(subject.directory, changes)
                if doubled := {
                    key: value for key, value in changes.items() if key in subject.imaging.settings_in_config
                }:
                    update_json(folder / CONFIG, doubled)
                shown = {key: value for key, value in changes.items() if key not in subject.imaging.repeated_caps}
                settings = listed(f"{key} = {value}" for key, value in shown.items())
                yield f"Capped the image size so that any photo fits {limit:,} tokens: {settings}."
