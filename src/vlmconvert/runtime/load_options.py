"""Decide how a directory is loaded for its target on this machine."""

from dataclasses import replace
from pathlib import Path

from vlmconvert.core.toolchains import choose_toolchain, provide
from vlmconvert.modeldir.chat_template import template_copies
from vlmconvert.modeldir.directory import Blocked
from vlmconvert.modeldir.prompts import Prompter
from vlmconvert.modeldir.properties import Properties, merged, recommended_properties, runtime_device
from vlmconvert.modeldir.static_set import encoder_module, read_shapes, static_submodels
from vlmconvert.runtime.devices import is_present
from vlmconvert.runtime.sessions import GraphSetup, Load
from vlmconvert.runtime.stop_tokens import stop_ids
from vlmconvert.runtime.tokenizer_inspection import special_tokens
from vlmconvert.validators.subject import Subject

IN_F32 = {"INFERENCE_PRECISION_HINT": "f32"}
"""A CPU that has bf16 computes in it unless told otherwise, and then often picks other tokens."""
NPU_ON_CPU = {"NPUW_DEVICES": "CPU", "NPUW_ONLINE_PIPELINE": "NONE", **IN_F32}
"""Makes the NPU plugin build its static pipeline and run it on the CPU."""
EXACT = {"KV_CACHE_PRECISION": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0, **IN_F32}
"""Turns the CPU's shortcuts off, so that two ways of running a model can be compared token by token."""
_EMULATED_NPU = "the NPU plugin's pipeline, executed by the CPU"


def _without_cache(properties: Properties) -> Properties:
    return {
        key: _without_cache(value) if isinstance(value, dict) else value
        for key, value in properties.items()
        if key != "CACHE_DIR"
    }


def runtime_load(subject: Subject, backend: str = "") -> tuple[Load, str]:
    """The load in the target's runtime, and a description of the device that will really do the work.

    Properties that the directory states are checked, but never used: they could name a library to load.
    """
    target = subject.target
    device = described = runtime_device(target)
    properties = _without_cache(merged(recommended_properties(target), target.properties))
    if device == "NPU" and not is_present("npu"):
        properties, described = merged(properties, {"DEVICE_PROPERTIES": {"NPU": NPU_ON_CPU}}), _EMULATED_NPU
    elif not is_present(device.lower()):
        device, described = "CPU", f"CPU, for want of a {device}"
    prompter = Prompter(subject.family, target.genai)
    return Load(
        subject.directory.path, prompter, device, backend, properties, subject.options.trust_remote_code
    ), described


def reference_load(subject: Subject) -> Load:
    load, _ = runtime_load(subject, "SDPA" if subject.target.genai else "")
    return replace(load, device="CPU", properties=EXACT)


def graph_load(subject: Subject, *, static: bool) -> tuple[Load, str]:
    """A load that drives the graphs without a runtime: the static ones on the target, or all on the CPU."""
    if encoder_module(subject.family) is None:
        raise Blocked(f"vlmconvert cannot drive the graphs of {subject.family.title} itself")
    directory, device = subject.directory, subject.target.device if static else "cpu"
    setup = GraphSetup(
        settings=subject.settings,
        template=next(iter(template_copies(directory, subject.target.runtime).values()), ""),
        special_tokens=special_tokens(subject),
        stop_ids=tuple(stop_ids(subject)),
        shapes=read_shapes(directory) if static else None,
        static_submodels=static_submodels(directory, subject.submodels) if static else (),
    )
    load = Load(directory.path, Prompter(subject.family, subject.target.genai), "CPU", properties=EXACT, graphs=setup)
    if device == "npu":
        properties = {"NPU_USE_NPUW": "YES"} | ({} if is_present("npu") else NPU_ON_CPU)
        return replace(load, device="NPU", properties=properties), "NPU" if is_present("npu") else _EMULATED_NPU
    if device == "gpu":
        return (
            (replace(load, device="GPU", properties={}), "GPU")
            if is_present("gpu")
            else (load, "CPU, for want of a GPU")
        )
    return load, "CPU"


def packages_for(load: Load, subject: Subject) -> Path | None:
    """optimum-intel runs a family with the transformers that exports it. Nothing else needs any."""
    if load.prompter.genai or load.graphs:
        return None
    return provide(choose_toolchain(subject.family), subject.options.progress)
