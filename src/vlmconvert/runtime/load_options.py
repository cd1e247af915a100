"""Decide how a directory is loaded for its target on this machine."""

from dataclasses import replace
from pathlib import Path

from vlmconvert.core.progress import Progress
from vlmconvert.core.toolchains import choose_toolchain, provide
from vlmconvert.kinds import Backend, Device
from vlmconvert.modeldir.chat_template import template_copies
from vlmconvert.modeldir.directory import Blocked
from vlmconvert.modeldir.model import Model
from vlmconvert.modeldir.prompts import Prompter
from vlmconvert.modeldir.properties import Properties, merged, recommended_properties, runtime_device
from vlmconvert.modeldir.static_set import read_shapes, static_submodels
from vlmconvert.runtime.compiler.settings import HOST_UNPACKS_NOTHING
from vlmconvert.runtime.devices import has_npu_plugin, is_present
from vlmconvert.runtime.sessions import GraphSetup, Load
from vlmconvert.runtime.stop_tokens import stated_stop_ids, stop_ids
from vlmconvert.runtime.tokenizer_inspection import inspect_tokenizers, special_tokens

IN_F32 = {"INFERENCE_PRECISION_HINT": "f32"}
"""A CPU that has bf16 computes in it unless told otherwise, and then often picks other tokens."""
_GRAPH_ON_CPU = {"NPUW_DEVICES": "CPU", "NPUW_ONLINE_PIPELINE": "NONE", **HOST_UNPACKS_NOTHING, **IN_F32}
_EXPERTS_IN_ONE_GRAPH = {"NPUW_LLM_PREFILL_MOE_HINT": "DENSE", "NPUW_LLM_GENERATE_MOE_HINT": "DENSE"}
NPU_ON_CPU = _GRAPH_ON_CPU | _EXPERTS_IN_ONE_GRAPH
"""Makes the NPU plugin build its static pipeline and run it on the CPU."""
EXACT = {"KV_CACHE_PRECISION": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0, **IN_F32}
"""Turns the CPU's shortcuts off, so that two ways of running a model can be compared token by token."""


def _without_cache(properties: Properties) -> Properties:
    return {
        key: _without_cache(value) if isinstance(value, dict) else value
        for key, value in properties.items()
        if key != "CACHE_DIR"
    }


def runtime_load(model: Model, backend: Backend = Backend.DEFAULT, *, trust_remote_code: bool) -> Load:
    """The load in the target's runtime.

    Properties that the directory states are checked, but never used: they could name a library to load.
    """
    target = model.target
    load = Load(
        folder=model.directory.path,
        prompter=Prompter(model.family, target.genai),
        device=runtime_device(target),
        backend=backend,
        properties=_without_cache(merged(recommended_properties(target), target.properties)),
        trust_remote_code=trust_remote_code,
        gpu=target.gpu,
        pixel_grid=model.pixel_grid,
    )
    return load if is_present(load.hardware_word) else on_the_cpu(load)


def on_the_cpu(load: Load) -> Load:
    if load.device == Device.NPU and not has_npu_plugin():
        return replace(load, device=Device.CPU, properties=IN_F32, stands_in_for=Device.NPU)
    if load.device == Device.NPU:
        properties = merged(load.properties, {"DEVICE_PROPERTIES": {"NPU": NPU_ON_CPU}})
        return replace(load, properties=properties, stands_in_for=Device.NPU)
    return replace(load, device=Device.CPU, stands_in_for=None if load.device == Device.CPU else load.device)


def reference_load(model: Model, *, trust_remote_code: bool) -> Load:
    load = runtime_load(
        model, Backend.SDPA if model.target.genai else Backend.DEFAULT, trust_remote_code=trust_remote_code
    )
    return replace(load, device=Device.CPU, properties=EXACT, stands_in_for=None)


def graph_load(model: Model, *, static: bool) -> Load:
    """A load that drives the graphs without a runtime: the static ones on the target, or all on the CPU."""
    if model.family.encoder is None:
        raise Blocked(f"vlmconvert cannot run the graphs of {model.family.title} itself")
    directory = model.directory
    device = model.target.device if static else Device.CPU
    stated_stops = stated_stop_ids(model)
    setup = GraphSetup(
        settings=model.settings,
        template=next(iter(template_copies(directory, model.target).values()), ""),
        special_tokens=special_tokens(model),
        stop_ids=tuple(stop_ids(model, inspect_tokenizers(model)) if stated_stops is None else stated_stops),
        shapes=read_shapes(directory) if static else None,
        static_submodels=static_submodels(directory, model.submodels) if static else (),
    )
    prompter = Prompter(model.family, model.target.genai)
    load = Load(directory.path, prompter, Device.CPU, properties=EXACT, graphs=setup)
    if device == Device.CPU:
        return load
    if is_present(model.target.device_word):
        return replace(load, device=device, properties={}, gpu=model.target.gpu)
    if device == Device.NPU and has_npu_plugin():
        return replace(load, device=device, properties={"NPU_USE_NPUW": "YES"} | _GRAPH_ON_CPU, stands_in_for=device)
    return replace(load, stands_in_for=device)


def packages_for(load: Load, progress: Progress) -> Path | None:
    """optimum-intel runs a family with the transformers that exports it. Nothing else needs any."""
    if load.prompter.genai or load.graphs:
        return None
    return provide(choose_toolchain(load.prompter.family), progress)


def with_compile_cache(load: Load, folder: Path) -> Load:
    """For the NPU's graphs alone. The CPU's compile quickly, and a cache would hold their weights again."""
    cache = {"CACHE_DIR": str(folder)}
    properties = cache if load.graphs else {"DEVICE_PROPERTIES": {"NPU": cache}}
    return replace(load, properties=merged(load.properties, properties))
