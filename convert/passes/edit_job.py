"""Apply passes to a skeleton, or to a finished graph without moving one of its weights."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vlmconvert.core.progress import Step
from vlmconvert.core.worker_messages import Emit
from vlmconvert.families.qwen2_vl import BOUNDS_OF_MASKS

from ..skeleton.model import load_skeleton
from ..skeleton.traced import Traced, put_back, split
from .model import ChosenPass


@dataclass(frozen=True)
class Edit:
    xml: Path
    passes: tuple[ChosenPass, ...]
    folder: Path
    """Empty."""
    bin: Path | None = None
    """For a finished graph."""


def edit_skeleton(request: Edit, emit: Emit[Step]) -> list[str]:
    """Return the names of the passes that changed it. If there are any, `folder` gets the new skeleton."""
    from ..skeleton.hollow import read_hollow, save_hollow, weights_in

    skeleton = load_skeleton(request.xml)
    model, _memory, addresses = read_hollow(skeleton)
    weight_count = len(weights_in(model, addresses))
    applied = []
    for chosen in request.passes:
        ports = _ports(model)
        if not chosen.definition.edit(model, chosen.settings):
            continue
        applied.append(chosen.name)
        model.validate_nodes_and_infer_types()
        assert _ports(model) == ports, f"{chosen.name} has changed a port"
        # The weights are zeros here, so a constant that was computed from one would give a wrong model in silence.
        assert len(weights_in(model, addresses)) == weight_count, f"{chosen.name} has lost a weight"
    if applied:
        save_hollow(model, weights_in(model, addresses), request.folder / request.xml.name).save()
    return applied


def edit_finished(request: Edit, emit: Emit[Step]) -> list[str]:
    """The XML is replaced and the .bin only grows, so that static graphs, which share it, stay right."""
    assert request.bin
    traced = split(request.xml, request.bin, request.folder)
    edited = request.folder / "edited"
    edited.mkdir()
    applied = edit_skeleton(Edit(traced.xml, request.passes, edited), emit)
    if applied:
        put_back(Traced(edited / request.xml.name, traced.weights), request.xml, request.bin)
    return applied


def _ports(model: Any) -> list[tuple[set[str], str]]:
    """Runtimes and rules know a graph by its ports, so a pass may only add those that GenAI looks for."""
    ports = (port for port in (*model.inputs, *model.outputs) if port.names.isdisjoint(BOUNDS_OF_MASKS.values()))
    return [(port.names, str(port.element_type)) for port in ports]
