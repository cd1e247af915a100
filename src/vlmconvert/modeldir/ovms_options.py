"""The options with which OVMS should serve a model."""

import contextlib
import json
import math
from dataclasses import dataclass
from typing import Any

from vlmconvert.families import Role, UnusableValue
from vlmconvert.kinds import Device, Runtime
from vlmconvert.modeldir import memory
from vlmconvert.modeldir.chat_template import template_copies
from vlmconvert.modeldir.directory import Blocked
from vlmconvert.modeldir.files import OVMS_GRAPH
from vlmconvert.modeldir.model import Model
from vlmconvert.modeldir.ovms import ServerGraph, read_graph
from vlmconvert.modeldir.properties import NPU_LENGTHS, merged, recommended_properties
from vlmconvert.modeldir.target import Target

ANY_PROMPT = (1 << 31) - 1
"""Where prompts are taken whole, one that is longer than max_num_batched_tokens ends the server."""
USUAL_CONCURRENCY = 4
CONTEXT_KEY = "max_position_embeddings"
GIB = 1 << 30
_USUAL_TOKENS = 2048
_USUAL_MEMORY = 16 * GIB


@dataclass(frozen=True)
class Parser:
    since: tuple[int, int] = (2025, 4)
    needs_special_tokens: bool = False
    """OVMS refuses every request if its two parsers differ in this."""


TOOL_PARSERS = {
    **dict.fromkeys(("llama3", "hermes3", "phi4", "mistral", "qwen3coder"), Parser()),
    "gptoss": Parser(needs_special_tokens=True),
    "devstral": Parser((2026, 0), True),
    "lfm2": Parser((2026, 2), True),
    "gemma4": Parser((2026, 2), True),
    "minicpm5": Parser((2026, 3), True),
    "onyx": Parser((2026, 4), True),
}
REASONING_PARSERS = {
    "qwen3": Parser(),
    "lfm2": Parser((2026, 3), True),
    **{name: TOOL_PARSERS[name] for name in ("gptoss", "gemma4", "minicpm5", "onyx")},
}
# The first whose marks are all in the chat template. OVMS itself looks for them from 2026.3.
_TOOL_MARKS = {
    "gemma4": ("<|tool_call>call:",),
    "qwen3coder": ("<function=", "<parameter=", "</parameter>"),
    "devstral": ("[TOOL_CALLS]", "[ARGS]"),
    "mistral": ("[TOOL_CALLS]",),
    "hermes3": ("<tool_call>", "</tool_call>"),
}


def server_options(model: Model) -> dict[str, Any]:
    """What cannot be read from the model is left to OVMS's defaults."""
    target = model.target
    options: dict[str, Any] = {"device": target.device_name, "plugin_config": recommended_properties(target)}
    with contextlib.suppress(Blocked):
        options |= parsers_for(next(iter(template_copies(model.directory, target).values()), ""), target)
    if target.device == Device.NPU:  # there OVMS answers one request at a time, with a cache of a fixed size
        return options
    with contextlib.suppress(Blocked, UnusableValue):
        ports = model.family.submodel(Role.LANGUAGE).inputs or ()
        attends_both_ways = any(port.needs_whole_prompt for port in ports)
        # A reused prefix may end inside such an image, and users report other answers from a reused recurrent state.
        is_recurrent = memory.cache_bytes(model.graph(Role.LANGUAGE), 0) > 0
        options["enable_prefix_caching"] = not (attends_both_ways or is_recurrent)
    # Otherwise the scheduler ignores max_num_seqs, and cuts prompts into pieces, even inside such an image.
    options |= {"dynamic_split_fuse": False, "max_num_batched_tokens": ANY_PROMPT}
    options["max_num_seqs"] = 1 if model.family.answers_alone else target.concurrency or USUAL_CONCURRENCY
    with contextlib.suppress(Blocked, UnusableValue):
        if size := _cache_size(model, options["max_num_seqs"]):
            options["cache_size"] = size
    return options


def _cache_size(model: Model, requests: int) -> int | None:
    """In GiB, with room for the whole context: a request that outgrows the cache is cut, and ends the waiting ones.

    None where a cache of that size could keep the server from starting. It then grows with the requests.
    """
    context = model.text_count(CONTEXT_KEY)
    if context is None:
        return None
    language = model.graph(Role.LANGUAGE)
    state = memory.cache_bytes(language, 0)  # a recurrent one, which the server holds in f32
    each = state + memory.cache_bytes(language, _USUAL_TOKENS)
    size = math.ceil((memory.cache_bytes(language, context) + requests * each) / GIB)
    weights = memory.weight_bytes(model) * (2 if model.target.device == Device.CPU else 1)
    spare = (model.target.memory or _USUAL_MEMORY) - weights
    return size if size * GIB <= spare / 2 else None


def fixed_cache_bytes(model: Model) -> int:
    """What OVMS sets aside as it loads the directory's graph."""
    if model.target.runtime != Runtime.OVMS or model.target.device == Device.NPU:
        return 0
    if OVMS_GRAPH not in model.directory.sizes:
        return 0
    with contextlib.suppress(Blocked, ValueError):  # a rule names the fault
        return int(read_graph(model.directory.text(OVMS_GRAPH)).options.cache_size) * GIB
    return 0


def config_changes(model: Model) -> dict[str, int]:
    """OVMS ends an answer at the context length, which it looks for only at the top of config.json.

    max_tokens_limit is no substitute. It stands in for a request's own max_tokens, and counts without the prompt.
    """
    with contextlib.suppress(Blocked, UnusableValue):
        if model.config.get(CONTEXT_KEY) is None and (context := model.text_count(CONTEXT_KEY)):
            return {CONTEXT_KEY: context}
    return {}


def parsers_for(template: str, target: Target) -> dict[str, str]:
    tool = next((name for name, marks in _TOOL_MARKS.items() if all(mark in template for mark in marks)), None)
    if tool and target.is_before(TOOL_PARSERS[tool].since):
        return {}
    parsers = {"tool_parser": tool} if tool else {}
    if tool and TOOL_PARSERS[tool].needs_special_tokens:
        return parsers | ({"reasoning_parser": tool} if tool in REASONING_PARSERS else {})
    return parsers | ({"reasoning_parser": "qwen3"} if "<think>" in template else {})


def move_to_device(served: ServerGraph, target: Target) -> None:
    """Change the device and what depends on it, and keep the user's other options. Raises ValueError."""
    kept = {key: value for key, value in served.plugin_config.items() if key not in NPU_LENGTHS}
    if isinstance(by_device := kept.pop("DEVICE_PROPERTIES", None), dict) and target.device.plugin in by_device:
        kept["DEVICE_PROPERTIES"] = {target.device.plugin: by_device[target.device.plugin]}
    served.options.device = target.device_name
    served.options.plugin_config = json.dumps(merged(recommended_properties(target), kept))
    if target.device == Device.NPU and served.pipeline_type == "VLM_CB":
        served.options.ClearField("pipeline_type")
