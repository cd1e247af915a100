"""Write a commented recipe that is fitted to one model."""

import json
import os
import re
from pathlib import Path

from vlmconvert.convert.plan.making import make_plan
from vlmconvert.convert.plan.model import FOUR_BITS, Plan, SubmodelPlan
from vlmconvert.convert.recipe.problems import RecipeError
from vlmconvert.convert.recipe.reading import recipe_from
from vlmconvert.convert.source.inspecting import NEEDS_CONSENT
from vlmconvert.core.errors import UsageError
from vlmconvert.core.wording import byte_size, listed

_NPU_LIMITS = (1024, 2048, 4096)


def starter_recipe(model: str, device: str, folder: Path, base: str | None = None) -> str:
    """`folder` is where the recipe will lie. Nothing of the model is run, so consent is left to the reader."""
    source = {"model": model, "base": base, "trust_remote_code": True}
    for limit in _NPU_LIMITS if device == "npu" else (None,):
        data = {"source": source, "target": {"device": device}, "prompt": {"max_prompt_len": limit}}
        try:
            return _text(make_plan(recipe_from(data, "init")), folder)
        except RecipeError as error:
            problem = error.problems[0]
            if "max_prompt_len" not in problem.fix or limit == _NPU_LIMITS[-1]:
                raise UsageError(problem.message, problem.fix.replace("as source.base", "with --base")) from error
    raise AssertionError("the last limit returns or raises")


def _quoted(text: str) -> str:
    return (
        text
        if re.fullmatch(r"[A-Za-z.][\w./-]*", text, re.ASCII)
        else json.dumps(text, ensure_ascii=not text.isprintable())
    )


def _location(plan: Plan, key: str, folder: Path) -> list[str]:
    repository = plan.source.model if key == "model" else plan.source.base
    if repository is None:
        return []
    if repository.commit:
        revision = "revision" if key == "model" else "base_revision"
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
    settings.pop("ratio", None)
    lines = [f"  {part.submodel.name}:  # about {byte_size(size)}"]
    lines += [f"    {key}: {str(value).lower()}" for key, value in settings.items()]
    if part.compression.weights in FOUR_BITS:
        lines[-1] += f"  # {listed((*part.group_sizes, '-1 (channel-wise)'), 'or')} would fit"
    return lines + (["    static: true"] if part.static else [])


def _text(plan: Plan, folder: Path) -> str:
    family, target = plan.source.family, plan.target
    needs_consent = family.remote_code and not plan.source.is_openvino
    limit = f"  max_prompt_len: {target.max_prompt_len}" if target.max_prompt_len else "  # max_prompt_len: 4096"
    lines = [
        f"# {family.title} for the {target.device.upper()}. `vlmconvert build FILE --dry-run` shows the plan.",
        "version: 1",
        "",
        "source:",
        *_location(plan, "model", folder),
        *_location(plan, "base", folder),
        *([f"  # {NEEDS_CONSENT}", "  trust_remote_code: false"] if needs_consent else []),
        "",
        "target:",
        f"  device: {target.device}",
        f"  runtime: {target.runtime}  # this family runs in {listed(family.runtimes)}",
        "",
        "# weights: fp32, fp16, int8, int4 or nf4",
        "submodels:",
        *(line for part in plan.submodels for line in _submodel(part, plan.needs.output[part.submodel.name])),
        "",
        *([f"# Tokens: {plan.budget}."] if plan.budget else []),
        "prompt:",
        f"  image_size: {target.typical_image}",
        f"  images: {target.images}",
        f"{limit}  # with a limit, larger images are scaled down to fit",
        *([f"  min_response_len: {target.min_response_len}"] if target.min_response_len else []),
    ]
    return "\n".join(lines) + "\n"
