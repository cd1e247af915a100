"""Hold the generic exporter's graphs, before any compression, to the source's own answers in GenAI."""

from dataclasses import asdict, replace
from pathlib import Path

from vlmconvert.core import cache_entries
from vlmconvert.core.cache_keys import cache_key
from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.paths import link
from vlmconvert.core.textfiles import read_json_object, write_json
from vlmconvert.core.wording import listed
from vlmconvert.evaluation.conversations_job import Conversations, answer_conversations
from vlmconvert.evaluation.paths import PathResult, PromptResult, Proof, compare_answers, difference, path_result
from vlmconvert.modeldir.directory import open_directory
from vlmconvert.modeldir.files import CONFIG
from vlmconvert.modeldir.model import Model
from vlmconvert.runtime.paths import backend_of, compared_scenarios, exact_load

from ..jobs import JobFailed
from ..plan.proof import proved_layers, with_first_layers
from .feeding import Feeding
from .shipped import answers_of
from .variants import VariantStore

_USE_ANOTHER = "The generic exporter does not follow all that this architecture does. Use another model."
_ROOM_FOR_PROMPTS = 4096
_TIE = 0.05
"""In nats. The two sides round some pixels differently."""


def prove(variants: VariantStore) -> Proof:
    """Raises VlmconvertError if an answer differs. A build in another format finds the result in the cache."""
    plan = variants.plan
    layers, all_layers = proved_layers(plan.source)
    inputs = plan.source.identity, repr(plan.target), [chosen.name for chosen in plan.passes], plan.toolchain.pins
    key = cache_key("proof", [prove], inputs, layers)
    if known := cache_entries.recall(key):
        prompts = [PromptResult(**prompt) for prompt in known["prompts"]]
        return Proof(path_result(known["runtime"], known["path"], prompts), layers, all_layers)
    if layers < all_layers:
        variants = VariantStore(plan, _with_first_layers(variants, layers, all_layers), variants.runner)
    answers = _compared(variants)
    cache_entries.store(key, f"the proof of {plan.source.model_type}", [], asdict(answers))
    return Proof(answers, layers, all_layers)


def _compared(variants: VariantStore) -> PathResult:
    plan = variants.plan
    runner = variants.runner
    limit = plan.target.max_prompt_len and max(plan.target.max_prompt_len, _ROOM_FOR_PROMPTS)
    model = Model(open_directory(variants.with_speedups()), replace(plan.target, max_prompt_len=limit))
    scenarios, _ = compared_scenarios(model)

    feeding = Feeding(variants)
    source = replace(feeding.model(variants.source), is_checkpoint=True)
    source = feeding.with_settings(source, model.resolution)
    request = Conversations(source, tuple(scenarios), runner.folder / "encoded")
    expected = runner.run(answer_conversations, request, "Asking the source", plan.toolchain)
    load = exact_load(model, backend_of(model.target), trust_remote_code=False)
    try:
        answers = answers_of(load, model, scenarios, runner, "Asking the uncompressed model in GenAI")
    except JobFailed as failure:
        message = f"The graphs of {plan.source.model_type} fail in GenAI, so no model was written. {failure.message}"
        raise VlmconvertError(message, _USE_ANOTHER) from failure

    prompts = compare_answers(answers, expected, _TIE)
    wrong = [difference(prompt) for prompt in prompts if not prompt.is_equal]
    if not any(scenario.images and scenario.name in expected.keys() & answers.keys() for scenario in scenarios):
        wrong.append("no prompt with an image could be compared")
    if wrong:
        raise VlmconvertError(
            f"Before any compression, {plan.source.model_type} answers otherwise in GenAI than in transformers: "
            f"{listed(wrong)}. So no model was written.",
            _USE_ANOTHER,
        )
    return path_result(plan.target.runtime.value, load.path, prompts)


def _with_first_layers(variants: VariantStore, layers: int, all_layers: int) -> Path:
    """transformers passes over the tensors of the other layers."""
    folder = variants.runner.new_folder("first-layers")
    for path in variants.source.iterdir():
        if path.is_file() and path.name != CONFIG:
            link(path, folder / path.name)
    write_json(folder / CONFIG, with_first_layers(read_json_object(variants.source / CONFIG), layers, all_layers))
    return folder
