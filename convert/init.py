"""Write a commented recipe that is fitted to one model."""

import json
import os
import re
from pathlib import Path
from typing import Any

from vlmconvert.core.errors import UsageError
from vlmconvert.core.hub_names import parse_hub_name
from vlmconvert.core.paths import exists
from vlmconvert.core.wording import byte_size, listed
from vlmconvert.kinds import FOUR_BITS, Device
from vlmconvert.modeldir.files import ADAPTER_CONFIG

from .chat.edits import has_thinking_switch
from .plan.compression import SubmodelPlan
from .plan.layerwise import unfit_source
from .plan.model import Plan
from .plan.planner import make_plan
from .recipe.problems import RecipeError
from .recipe.reading import recipe_from
from .source.adapter.parts import whole_models_in
from .source.formats import base_of, is_quantized_name
from .source.inspecting import NEEDS_CONSENT
from .source.locating import open_location, read_json

_NPU_LIMITS = (1024, 2048, 4096)
_NAME_THE_BASE = "Name the instruction-tuned model that it was made from with --base, to supply what is missing."


def starter_recipe(model: str, device: str, folder: Path, base: str | None = None, adapter: str | None = None) -> str:
    """`folder` is where the recipe will lie. Nothing of the model is run, so consent is left to the reader."""
    if adapter is None and (trained_on := _base_of_adapter(model)):
        adapter = model
        model = trained_on
    source = {"model": model, "base": base, "adapter": adapter, "trust_remote_code": True}
    limits = _NPU_LIMITS if device == Device.NPU else (None,)
    for limit in limits:
        data = {"source": source, "target": {"device": device}, "prompt": {"max_prompt_len": limit}}
        try:
            plan = make_plan(recipe_from(data, "init"))
            advised: dict[str, Any] = {}
            if _turns_thinking_off(plan):
                advised["prompt"] = {"max_prompt_len": limit, "thinking": False}
            if device == Device.NPU and unfit_source(plan.source) is None and not plan.source.stored.packing:
                advised["submodels"] = {plan.language.submodel.name: {"layerwise": True}}
            if advised:
                plan = make_plan(recipe_from(data | advised, "init"))
            return _text(plan, folder)
        except RecipeError as error:
            problem = error.problems[0]
            if problem.solved_by != "prompt.max_prompt_len" or limit == limits[-1]:
                fix = _NAME_THE_BASE if problem.solved_by == "source.base" else problem.fix
                raise UsageError(problem.message, fix) from error
    raise AssertionError("the last limit returns or raises")


def _base_of_adapter(location: str) -> str | None:
    """The model to merge it into, if `location` is an adapter and not a model."""
    try:
        recipe = recipe_from({"source": {"model": location}}, "init")
        repository = open_location(recipe, recipe.source.model)
    except RecipeError:  # the plan says why
        return None
    if ADAPTER_CONFIG not in repository.sizes or whole_models_in(repository):
        return None
    config = read_json(repository, ADAPTER_CONFIG)
    base = config.get("base_model_name_or_path")
    if isinstance(base, str) and not is_quantized_name(base) and (exists(base) or parse_hub_name(base)):
        return base
    raise UsageError(
        f"{repository.name} is a LoRA adapter, not a whole model.",
        f"Name it with --adapter, and {base_of(config)} as the model.",
    )


def _turns_thinking_off(plan: Plan) -> bool:
    return plan.source.family.maker_turns_thinking_off and has_thinking_switch(plan.source.template or "")


def _thinking(plan: Plan) -> list[str]:
    if _turns_thinking_off(plan):
        return ["  thinking: false  # as the maker's own chat code has it"]
    has_switch = has_thinking_switch(plan.source.template or "")
    return ["  # thinking: false  # or true; unless stated, the template decides"] if has_switch else []


def _quoted(text: str) -> str:
    return (
        text
        if re.fullmatch(r"[A-Za-z.][\w./-]*", text, re.ASCII)
        else json.dumps(text, ensure_ascii=not text.isprintable())
    )


def _location(plan: Plan, key: str, folder: Path) -> list[str]:
    source = plan.source
    adapter = source.adapter.repository if source.adapter else None
    repository = {"model": source.model, "base": source.base, "adapter": adapter}[key]
    if repository is None:
        return []
    if repository.commit:
        revision = "revision" if key == "model" else f"{key}_revision"
        return [
            f"  {key}: {_quoted(repository.name)}",
            f'  {revision}: "{repository.commit}"  # or a branch, to follow it',
        ]
    try:
        path = Path(os.path.relpath(Path(repository.name).resolve(), folder.resolve())).as_posix()
    except ValueError:  # another drive
        path = repository.name
    return [f"  {key}: {_quoted(path if path.startswith(('.', '/')) or ':' in path else f'./{path}')}"]


def _submodel(part: SubmodelPlan, size: int) -> list[str]:
    settings = part.compression.as_recipe()
    for key in ("ratio", "layerwise", "rotate"):
        settings.pop(key, None)
    lines = [f"  {part.submodel.name}:  # about {byte_size(size)}"]
    lines += [f"    {key}: {str(value).lower()}" for key, value in settings.items()]
    if part.compression.weights in FOUR_BITS:
        lines[-1] += f"  # {listed((*part.group_sizes, '-1 (channel-wise)'), 'or')} would fit"
    if part.compression.layerwise:
        lines.append(
            "    layerwise: true  # loses far less than plain rounding, and takes longer; --dry-run says how long"
        )
    return lines + (["    static: true"] if part.static else [])


def _text(plan: Plan, folder: Path) -> str:
    family = plan.source.family
    target = plan.target
    needs_consent = family.remote_code and not plan.source.is_openvino
    limit = f"  max_prompt_len: {target.max_prompt_len}" if target.max_prompt_len else "  # max_prompt_len: 4096"
    lines = [
        f"# {family.title} for the {target.device.plugin}. `vlmconvert build FILE --dry-run` shows the plan.",
        "version: 1",
        "",
        "source:",
        *_location(plan, "model", folder),
        *_location(plan, "base", folder),
        *_location(plan, "adapter", folder),
        *([f"  # {NEEDS_CONSENT}", "  trust_remote_code: false"] if needs_consent else []),
        "",
        "target:",
        f"  device: {target.device_word}",
        f"  runtime: {target.runtime}  # this family runs in {listed(family.runtimes)}",
        *(["  # It can be built for genai and ovms, or for optimum."] if family.generic_form != "none" else []),
        "",
        "# weights: fp32, fp16, int8, int4, nf4, mxfp4 or cb4",
        "submodels:",
        *(line for part in plan.submodels for line in _submodel(part, plan.needs.output[part.submodel.name])),
        "",
        *([f"# Tokens: {plan.budget}."] if plan.budget else []),
        "prompt:",
        f"  image_size: {target.typical_image}",
        f"  images: {target.images}",
        f"{limit}  # with a limit, larger images are scaled down to fit",
        *([f"  min_response_len: {target.min_response_len}"] if target.min_response_len else []),
        *_thinking(plan),
    ]
    return "\n".join(lines) + "\n"
