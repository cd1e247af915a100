"""Whether the settings that the directory will be loaded with are safe."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from vlmconvert.core.wording import listed, shortened
from vlmconvert.families import Role
from vlmconvert.kinds import I4, I8, U4, U8, Device, NumberType, Repair
from vlmconvert.modeldir import ovms
from vlmconvert.modeldir.directory import Blocked
from vlmconvert.modeldir.files import GENERATION, OVMS_GRAPH, PROPERTIES
from vlmconvert.modeldir.model import Model
from vlmconvert.modeldir.properties import NPU_LENGTHS, for_device

from ..check import Check, require_genai, require_gpu
from ..rule import Fault, rule

_GIVEN = ""


def _stated_properties(model: Model, check: Check) -> dict[str, dict[str, Any]]:
    """By the file that states them; those given by the user stand under the empty name."""
    stated = {_GIVEN: model.target.properties}
    with check.part():
        written = model.directory.values(PROPERTIES, optional=True)
        if (
            isinstance(properties := written.get("properties"), dict)
            and str(written.get("device")).partition(".")[0] == model.target.device.plugin
        ):
            stated[PROPERTIES] = properties
    with contextlib.suppress(Blocked, ValueError):  # SET004 reports these
        stated[OVMS_GRAPH] = ovms.read_graph(model.directory.text(OVMS_GRAPH)).plugin_config
    return stated


@rule("SET001", "warning", concerns=require_gpu)
def risky_gpu_setting(model: Model, check: Check) -> Iterator[Fault]:
    """The graph or the load properties ask a GPU for a quantized KV cache or for dynamic quantization.

    With a u8 KV cache, a user of Qwen2-VL saw `bad_function_call` and `CL_INVALID_ARG_INDEX` now and then, and never
    with f16; the cause is not confirmed. Dynamic quantization rounds the activations too, which costs accuracy.
    """
    stated = {file: for_device(properties, "GPU") for file, properties in _stated_properties(model, check).items()}
    info = model.graph(Role.LANGUAGE).info
    in_graph = {name.rpartition("/")[2]: value for name, value in info.items() if name.startswith("runtime_options/")}
    stated[model.file_of(Role.LANGUAGE)] = {key: value for key, value in in_graph.items() if key not in stated[_GIVEN]}
    for file, properties in stated.items():
        if (precision := NumberType.from_ir(str(properties.get("KV_CACHE_PRECISION")).lower())) in (U8, I8, U4, I4):
            yield Fault(
                file, f"KV_CACHE_PRECISION is {precision}.", "Load with KV_CACHE_PRECISION=f16.", "f16", precision
            )
        if (group := str(properties.get("DYNAMIC_QUANTIZATION_GROUP_SIZE", 0))) != "0":
            message = f"DYNAMIC_QUANTIZATION_GROUP_SIZE is {shortened(group)}."
            yield Fault(file, message, "If answers are worse than on the CPU, load with 0.", 0, group)


@rule("SET002", "warning")
def cache_inside_model(model: Model, check: Check) -> Iterator[Fault]:
    """A cache of compiled models is in the model's directory, or is set to go there.

    On a GPU, optimum-intel creates model_cache/ there by default. It is tied to one driver, grows without limit, and
    goes along with every copy and upload. Users report models that work without the cache and fail with it.
    """
    folder = model.directory.path.resolve()
    fix = 'Delete it, and load with CACHE_DIR="" or with a folder elsewhere.'
    if (folder / "model_cache").is_dir():
        yield Fault("model_cache", "The directory holds a cache of compiled models.", fix)
    for file, properties in _stated_properties(model, check).items():
        cache = for_device(properties, model.target.device.plugin).get("CACHE_DIR")
        with contextlib.suppress(OSError, ValueError, RuntimeError):
            if isinstance(cache, str) and cache and Path(cache).expanduser().resolve().is_relative_to(folder):
                yield Fault(file, "CACHE_DIR points into the model's directory.", fix)


@rule("SET003", "error", concerns=require_genai)
def misplaced_npu_length(model: Model, check: Check) -> Iterator[Fault]:
    """MAX_PROMPT_LEN or MIN_RESPONSE_LEN is not nested under the NPU, or is not a number.

    A property that is not nested goes to every plugin, and the CPU's says `Unsupported property MAX_PROMPT_LEN by CPU
    plugin`. For the NPU it is a warning: users of earlier releases report that message there too, but GenAI 2026.4
    accepts it. OVMS does not nest it in its own graphs, where it gets no warning. A length in quotes is refused, by
    OVMS too.
    """
    fix = 'Write it as DEVICE_PROPERTIES={"NPU": {"MAX_PROMPT_LEN": 2048}}.'
    for file, properties in _stated_properties(model, check).items():
        on_npu = for_device(properties, "NPU")
        is_as_ovms_writes_it = file == OVMS_GRAPH and model.target.device == Device.NPU
        if not is_as_ovms_writes_it and (flat := [name for name in NPU_LENGTHS if name in properties]):
            message = f"{listed(flat)} is at the top level of the properties."
            yield Fault(file, message, fix, severity="warning" if model.target.device == Device.NPU else None)
        if text := [name for name in NPU_LENGTHS if type(on_npu.get(name, 0)) is not int]:
            yield Fault(file, f"{text[0]} is {shortened(repr(on_npu[text[0]]))}, not a whole number.", fix)


@rule("SET005", "error", concerns=require_genai, after=("FILE005",))
def generation_config_is_refused(model: Model, check: Check) -> Iterator[Fault]:
    """generation_config.json has a setting that transformers takes and GenAI does not.

    GenAI has no beam search with a penalty, with sampling or on the NPU, does not sample at a temperature of 0, and
    hangs on `assistant_confidence_threshold`. A setting that only some calls meet, such as `max_length`, is a warning.
    """
    for refused in model.refused_generation_settings:
        value = shortened(json.dumps(model.directory.values(GENERATION).get(refused.key)))
        yield Fault(
            GENERATION,
            f"{refused.key} is {value}, but GenAI {refused.reason}.",
            f"Remove {refused.key}.",
            severity=None if refused.is_certain else "warning",
            repair=Repair.REMOVE_GENERATION_SETTINGS,
        )
