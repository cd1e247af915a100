"""The ways in which a target's runtime can be asked, and the way in which the source's code would ask the graphs."""

from dataclasses import replace

from vlmconvert.families import Size
from vlmconvert.kinds import Backend, Device, Runtime
from vlmconvert.modeldir.chat_template import template_copies
from vlmconvert.modeldir.directory import Blocked
from vlmconvert.modeldir.files import ORIGINAL_TOKENIZER
from vlmconvert.modeldir.model import Model
from vlmconvert.modeldir.properties import merged
from vlmconvert.modeldir.target import Target
from vlmconvert.runtime.load_options import EXACT, IN_F32, graph_load, on_the_cpu, runtime_load
from vlmconvert.runtime.scenarios import COMPARED, COMPARED_TOKENS, NOT_SCALED, OBLONG, SMALL, Scenario
from vlmconvert.runtime.sessions import Load

_ROOM_FOR_WORDS = 90
_SHRUNK_BY = 3
_SMALL_STRIP = Size(128, 32)
_TIE_OF_SUMS = 0.003
_TIE_OF_ROUNDING = 0.05
_MOST_PIXELS_TO_TRY = 1 << 20


def backend_of(target: Target) -> Backend:
    """OVMS insists on paged attention, where GenAI alone would choose."""
    return Backend.PAGED if target.runtime == Runtime.OVMS and target.pages_attention else Backend.DEFAULT


def shipped_load(model: Model, backend: Backend, *, trust_remote_code: bool) -> Load:
    """With the runtime's own arithmetic. Each runtime applies a penalty in its own way, so that is left out."""
    load = replace(runtime_load(model, backend, trust_remote_code=trust_remote_code), is_steered=False)
    if model.target.runtime != Runtime.OVMS:
        return load
    return replace(load, served_template=next(iter(template_copies(model.directory, model.target).values()), ""))


def exact_load(model: Model, backend: Backend, *, trust_remote_code: bool) -> Load:
    """On the CPU and in f32, so that any difference is one of logic."""
    load = on_the_cpu(shipped_load(model, backend, trust_remote_code=trust_remote_code))
    if load.device == Device.NPU:  # the vision submodels run on AUTO
        return replace(load, properties=merged(load.properties, {"DEVICE_PROPERTIES": {"AUTO": EXACT, "CPU": IN_F32}}))
    if load.stands_in_for == Device.NPU:
        raise Blocked("this machine's OpenVINO has no NPU plugin")
    return replace(load, properties=EXACT, stands_in_for=None)


def source_like_load(model: Model, *, trust_remote_code: bool) -> Load:
    """The directory's own graphs, with the prompt, the pixels and the positions that the source's code makes."""
    family = model.family
    as_source = Model(model.directory, replace(model.target, runtime=Runtime.OPTIMUM, device=Device.CPU))
    if family.encoder and ORIGINAL_TOKENIZER not in model.directory.sizes:
        raise Blocked(f"the source's way of making a prompt needs {ORIGINAL_TOKENIZER}")
    if family.encoder:
        return graph_load(as_source, static=False)
    if not model.target.genai:
        raise Blocked(f"only optimum-intel can feed the graphs of {family.title}, so there is nothing to compare with")
    if family.remote_code and not trust_remote_code:
        raise Blocked("the source's way needs the directory's code", "add --trust-remote-code if you have read it")
    return exact_load(as_source, Backend.DEFAULT, trust_remote_code=trust_remote_code)


def tie_for(model: Model) -> float:
    """The nats by which a score may move although both sides are right.

    Mostly only the order of sums differs. But the NPU's cache has 16 bits, and some code rounds pixels the other way.
    """
    imaging = model.family.imaging
    has_equal_pixels = imaging and imaging.encoder and (imaging.pixel_grid or not imaging.genai_replaces_input)
    return _TIE_OF_SUMS if has_equal_pixels and model.target.pages_attention else _TIE_OF_ROUNDING


def compared_scenarios(model: Model) -> tuple[list[Scenario], dict[str, str]]:
    """Those that this model can take, and the reason for each that it cannot."""
    scenarios = []
    left_out = {}
    for scenario in (_with_fewer_tiles(model, each) for each in COMPARED):
        if scenario.continues and _why_not(model, scenario):
            scenarios.append(replace(scenario, text="And what is around it?", images=(), sizes=()))
        else:
            scenarios.append(scenario)
        if reason := _why_not(model, scenarios[-1]):
            left_out[scenarios.pop().name] = reason
    return scenarios, left_out


def _with_fewer_tiles(model: Model, scenario: Scenario) -> Scenario:
    """Some processors scale a small square up to all their tiles, which would take minutes."""
    imaging = model.family.imaging
    if not (imaging and imaging.layout and not imaging.keeps_size and SMALL in scenario.sizes):
        return scenario
    cheapest = min((SMALL, _SMALL_STRIP), key=lambda size: model.layout(size).rows)
    return replace(scenario, sizes=tuple(cheapest if size == SMALL else size for size in scenario.sizes))


def not_scaled_first(model: Model) -> Scenario | None:
    """Shows what a caller loses who leaves the scaling to the runtime. It is large if the model shrinks photos."""
    grid = model.pixel_grid
    if grid is None:
        return None
    edge = _SHRUNK_BY * round(grid.most**0.5)
    sizes = (Size(edge, edge * 3 // 4),) if grid.most <= _MOST_PIXELS_TO_TRY else OBLONG.sizes
    return replace(OBLONG, name=NOT_SCALED, sizes=sizes, is_scaled_first=False)


def _why_not(model: Model, scenario: Scenario) -> str | None:
    sizes = (*OBLONG.sizes, *scenario.sizes) if scenario.continues else scenario.sizes
    if model.family.takes_one_image and (len(sizes) != 1 or scenario.continues):
        return "the model takes one image and one question"
    imaging = model.family.imaging
    limit = model.prompt_limit
    if not (sizes and limit and imaging and imaging.layout):
        return None
    words = _ROOM_FOR_WORDS + COMPARED_TOKENS * scenario.continues
    fits = sum(model.layout(size).rows for size in sizes) + words <= limit.tokens
    return None if fits else "it does not fit the prompt limit"
