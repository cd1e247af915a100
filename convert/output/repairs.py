"""Changes to a model directory that cannot make it worse. Builds end with them, and `fix` offers them."""

import contextlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from vlmconvert.core import textfiles
from vlmconvert.core.wording import listed, shortened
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
    TOKENIZER_CONFIG,
)
from vlmconvert.modeldir.model import Model, family_if_any
from vlmconvert.modeldir.target import Target
from vlmconvert.runtime import tokenizer_stages as stages
from vlmconvert.runtime.stop_tokens import stop_ids
from vlmconvert.runtime.tokenizer_inspection import inspect_tokenizers
from vlmconvert.runtime.tokenizer_stages import TokenizerResults

from ..passes.model import Pass
from .carrying import set_image_limits


def update_json(path: Path, changes: dict[str, Any]) -> None:
    textfiles.write_json(path, (textfiles.read_json_object(path) if path.exists() else {}) | changes)


def save_as_utf8(folder: Path) -> Iterator[str]:
    for file in (*SETTINGS_FILES, TEMPLATE_JINJA, ORIGINAL_TOKENIZER):
        path = folder / file
        data = path.read_bytes() if path.is_file() else b""
        if json.detect_encoding(data) != "utf-8":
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
    family = family_if_any(directory)
    if family and family.carried:
        set_image_limits(directory.path, family, changes)
        return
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
    if hide_template_from_processor(folder) and origin == TEMPLATE_JINJA:
        yield f"Moved the template to {TOKENIZER_CONFIG}, since the model's processor fails beside {TEMPLATE_JINJA}."


def hide_template_from_processor(folder: Path) -> bool:
    """Return whether the family needs that, and there was a template to move."""
    family = family_if_any(open_directory(folder))
    if not family or not family.processor_refuses_template or not (folder / TEMPLATE_JINJA).exists():
        return False
    update_json(folder / TOKENIZER_CONFIG, {"chat_template": open_directory(folder).text(TEMPLATE_JINJA)})
    (folder / TEMPLATE_JINJA).unlink()
    return True


def remove_refused_generation_settings(folder: Path, target: Target) -> Iterator[str]:
    with contextlib.suppress(Blocked, UnusableValue):
        for refused in Model(open_directory(folder), target).refused_generation_settings:
            settings = textfiles.read_json_object(folder / GENERATION)
            value = shortened(json.dumps(settings.pop(refused.key)))
            textfiles.write_json(folder / GENERATION, settings)
            yield f"Removed {refused.key}: {value} from {GENERATION}, since GenAI {refused.reason}."


def fit_prompts(folder: Path, target: Target, *, caps_images: bool) -> Iterator[str]:
    """Make the repairs that need a working tokenizer: the stop token, and the cap on image size."""
    model = Model(open_directory(folder), target)
    try:
        tokenizers = inspect_tokenizers(model)
    except (Blocked, UnusableValue):
        return
    with contextlib.suppress(Blocked, UnusableValue):
        yield from _add_stop_token(model, tokenizers)
    if caps_images:
        with contextlib.suppress(Blocked, UnusableValue, ValueError):
            yield from _cap_images(model, tokenizers)


def _add_stop_token(model: Model, tokenizers: TokenizerResults) -> Iterator[str]:
    end_of_turn = tokenizers[stages.CHAT].end_of_turn
    if end_of_turn is None:
        return
    id, token = end_of_turn
    stops = stop_ids(model, tokenizers)
    if id not in stops:
        update_json(model.directory.path / GENERATION, {"eos_token_id": [*stops, id]})
        yield f"Added {token}, with which the template ends a turn, to the stop tokens."


def _change_imaging(model: Model, changes: dict[str, Any]) -> None:
    set_image_settings(model.directory, changes)
    repeated = (key for key in model.imaging.settings_in_config if key in changes and key in model.config.data)
    if in_config := {key: changes[key] for key in repeated}:
        update_json(model.directory.path / CONFIG, in_config)


def apply_image_settings(folder: Path, target: Target, passes: Iterable[Pass]) -> Iterator[Pass]:
    """Yield the passes that changed something."""
    for each in passes:
        if each.image_settings is None:
            continue
        model = Model(open_directory(folder), target)
        changes = each.image_settings(model.settings)
        if not changes.items() <= model.settings.preprocessor.data.items():
            _change_imaging(model, changes)
            yield each


def _cap_images(model: Model, tokenizers: TokenizerResults) -> Iterator[str]:
    imaging = model.imaging
    limit = model.prompt_limit
    if limit is None or imaging.layout is None:
        return
    changes = model.image_cap(limit.tokens, tokenizers[stages.LENGTHS].costliest)
    if not changes:
        return
    _change_imaging(model, changes)
    settings = listed(f"{key} = {value}" for key, value in changes.items() if key not in imaging.repeated_caps)
    yield f"Capped the image size so that any photo fits {limit.tokens:,} tokens: {settings}."
