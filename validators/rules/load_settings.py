"""Whether the settings that the directory will be loaded with are safe."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from vlmconvert.core.textfiles import parse_json_object
from vlmconvert.core.wording import listed, shortened
from vlmconvert.families import Role
from vlmconvert.kinds import I4, I8, U4, U8, Device, NumberType, Repair, Runtime
from vlmconvert.modeldir import ovms
from vlmconvert.modeldir.directory import Blocked
from vlmconvert.modeldir.files import OVMS_GRAPH, PROPERTIES
from vlmconvert.modeldir.model import Model

from ..advice import fix_command
from ..check import Check, NotApplicable
from ..rule import Fault, rule

_GIVEN = ""
_LENGTHS = ("MAX_PROMPT_LEN", "MIN_RESPONSE_LEN")


def _server_options(model: Model) -> ovms.TextProto:
    """Raises ValueError with what is wrong with the graph."""
    nodes = ovms.sections(ovms.parse_message(model.directory.text(OVMS_GRAPH)), "node")
    node = next((node for node in nodes if ovms.scalar(node, "calculator") == ovms.CALCULATOR), None)
    if node is None:
        raise ValueError(f"has no node with the calculator {ovms.CALCULATOR}")
    tags = {"input_stream": (ovms.REQUEST, ovms.LOOPBACK), "output_stream": (ovms.RESPONSE, ovms.LOOPBACK)}
    for field, wanted in {**tags, "input_side_packet": ("LLM_NODE_RESOURCES",)}.items():
        if absent := set(wanted) - {str(value).partition(":")[0] for value in node.get(field, [])}:
            raise ValueError(f"gives its node no {field} {listed(sorted(absent))}")
    if not any(
        ovms.scalar(info, "back_edge") in ("true", "True", "1") for info in ovms.sections(node, "input_stream_info")
    ):
        raise ValueError("does not mark the loopback as a back edge")
    options = next(iter(ovms.sections(node, "node_options", ovms.OPTIONS_TYPE)), {})
    if ovms.scalar(options, "models_path") is None:
        raise ValueError("gives no models_path")
    return options


def _plugin_config(options: ovms.TextProto) -> dict[str, Any]:
    try:
        return parse_json_object(ovms.scalar(options, "plugin_config") or "{}")
    except ValueError as error:
        raise ValueError(f"has a plugin_config that {error}") from error


def _stated_properties(model: Model, check: Check) -> dict[str, dict[str, Any]]:
    """By the file that states them; those given by the user stand under the empty name."""
    stated = {_GIVEN: model.target.properties}
    with check.part():
        written = model.directory.values(PROPERTIES, optional=True)
        if (
            isinstance(properties := written.get("properties"), dict)
            and written.get("device") == model.target.device.plugin
        ):
            stated[PROPERTIES] = properties
    with contextlib.suppress(Blocked, ValueError):  # SET004 reports these
        stated[OVMS_GRAPH] = _plugin_config(_server_options(model))
    return stated


def _for_device(properties: dict[str, Any], device: str) -> dict[str, Any]:
    nested = properties.get("DEVICE_PROPERTIES")
    own = nested.get(device) if isinstance(nested, dict) else None
    return properties | (own if isinstance(own, dict) else {})


@rule("SET001", "warning")
def risky_gpu_setting(model: Model, check: Check) -> Iterator[Fault]:
    """The graph or the load properties ask a GPU for a quantized KV cache or for dynamic quantization.

    With a u8 KV cache, a user of Qwen2-VL met `bad_function_call` and `CL_INVALID_ARG_INDEX` on and off, and not with
    f16; the cause is not confirmed. Dynamic quantization rounds the activations too, which costs accuracy.
    """
    if model.target.device != Device.GPU:
        raise NotApplicable("it concerns the GPU")
    stated = {file: _for_device(properties, "GPU") for file, properties in _stated_properties(model, check).items()}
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
    """A cache of compiled models lies, or is to lie, in the model's directory.

    On a GPU, optimum-intel makes model_cache/ there unasked. It is tied to one driver, grows without limit, travels
    with every copy and upload, and users report models that work cold and fail from it.
    """
    folder = model.directory.path.resolve()
    fix = 'Delete it, and load with CACHE_DIR="" or with a folder elsewhere.'
    if (folder / "model_cache").is_dir():
        yield Fault("model_cache", "The directory holds a cache of compiled models.", fix)
    for file, properties in _stated_properties(model, check).items():
        cache = _for_device(properties, model.target.device.plugin).get("CACHE_DIR")
        with contextlib.suppress(OSError, ValueError, RuntimeError):
            if isinstance(cache, str) and cache and Path(cache).expanduser().resolve().is_relative_to(folder):
                yield Fault(file, "CACHE_DIR points into the model's directory.", fix)


@rule("SET003", "error")
def misplaced_npu_length(model: Model, check: Check) -> Iterator[Fault]:
    """MAX_PROMPT_LEN or MIN_RESPONSE_LEN is not nested under the NPU, or is not a number.

    A flat property goes to every plugin, and the CPU's says `Unsupported property MAX_PROMPT_LEN by CPU plugin`.
    For the NPU it is a warning: users of earlier releases report that message there too, but GenAI 2026.4 accepts it.
    A length in quotes is refused, by OVMS too.
    """
    check.require_genai()
    fix = 'Write it as DEVICE_PROPERTIES={"NPU": {"MAX_PROMPT_LEN": 2048}}.'
    for file, properties in _stated_properties(model, check).items():
        on_npu = _for_device(properties, "NPU")
        if flat := [name for name in _LENGTHS if name in properties]:
            message = f"{listed(flat)} stands at the top level of the properties."
            yield Fault(file, message, fix, severity="warning" if model.target.device == Device.NPU else None)
        if text := [name for name in _LENGTHS if type(on_npu.get(name, 0)) is not int]:
            yield Fault(file, f"{text[0]} is {shortened(repr(on_npu[text[0]]))}, not a whole number.", fix)


@rule("SET004", "error")
def bad_server_graph(model: Model, check: Check) -> Iterator[Fault]:
    """graph.pbtxt is missing or would not serve this model in OVMS.

    The node and its options are checked against `src/llm/llm_calculator.proto` and `servable_initializer.cpp` of
    OpenVINO Model Server, which refuses a pipeline type that contradicts the directory. `ovms --pull` writes its own
    graph, so a missing one is a warning, and so is any fault when OVMS is not the target. Without a device, OVMS
    chooses one from 2026.3, and prefers a GPU.
    """
    target = model.target
    present = OVMS_GRAPH in model.directory.sizes
    if target.runtime != Runtime.OVMS and not present:
        raise NotApplicable("it concerns OVMS")
    if not present:
        yield Fault(
            OVMS_GRAPH,
            "OVMS serves a local directory by this file.",
            "Fetch the model with `ovms --pull`.",
            severity="warning",
            repair=Repair.WRITE_SERVER_GRAPH,
        )
        return
    try:
        options = _server_options(model)
        nested = _for_device(_plugin_config(options), "NPU")
        kind = ovms.scalar(options, "pipeline_type") or "AUTO"
        path = str(ovms.scalar(options, "models_path"))
        device = ovms.scalar(options, "device") or ("CPU" if target.is_before((2026, 3)) else "OVMS's own choice")
        kinds = ("VLM",) if device == "NPU" else ("VLM", "VLM_CB")
        demanded = [submodel.ovms_pipeline for submodel in model.submodels if submodel.ovms_pipeline]
        if kind not in ("AUTO", *(demanded or kinds)):
            raise ValueError(
                f"asks for the pipeline type {shortened(kind)}, which cannot serve this model on {shortened(device)}"
            )
    except ValueError as error:
        command = fix_command(model, replace(target, runtime=Runtime.OVMS))
        yield Fault(
            OVMS_GRAPH,
            f"The file {error}.",
            f"Remove the file and run {command}, which writes one.",
            severity=None if target.runtime == Runtime.OVMS else "warning",
        )
        return
    limit = str(nested.get("MAX_PROMPT_LEN", 1024))
    for what, stated, expected in (
        ("models_path", path.rstrip("/") or path, "."),
        ("device", device.partition(".")[0], target.device.plugin),
        ("MAX_PROMPT_LEN", limit, str(target.max_prompt_len) if target.device == Device.NPU else limit),
    ):
        if stated != expected and target.runtime == Runtime.OVMS:
            message = f"Its {what} is {shortened(stated)}, but these checks were made for {expected}."
            yield Fault(
                OVMS_GRAPH, message, "Edit the file, or validate for what it states.", expected, stated, "warning"
            )
            return
