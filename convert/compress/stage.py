"""The stage of a build that brings each skeleton to its format and fills its weights in."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from vlmconvert.core import cache_entries
from vlmconvert.core.cache_keys import cache_key
from vlmconvert.core.hashes import FileRecord
from vlmconvert.kinds import QUANTIZED

from ..jobs import JobRunner
from ..plan.compression import SubmodelPlan
from ..plan.model import Plan
from ..plan.unplanned import part_for
from ..skeleton.model import files_of
from ..skeleton.traced import Traced
from .write_job import Write, Writing, write_submodels


def write(
    plan: Plan, graphs: Iterable[Traced], folder: Path, runner: JobRunner, *, merges: bool = False
) -> dict[str, FileRecord]:
    """Start on each graph as it comes. Return the record of the largest .bin; the others are hashed on an idle core."""
    sizes = {part.submodel.xml: plan.needs.output.get(part.submodel.name, 0) for part in plan.submodels}
    largest = max(sizes, key=sizes.__getitem__)
    new: dict[str, Writing] = {}

    def messages() -> Iterator[Writing]:
        for graph in graphs:
            part = part_for(graph.xml.name, plan.submodels)
            formatted = runner.new_folder("formatted")
            key = _format_key(graph, part)
            is_cached = key is not None and cache_entries.restore(key, formatted)
            writing = Writing(part, graph, formatted / graph.xml.name, is_cached, is_hashed=graph.xml.name == largest)
            if key and not is_cached:
                new[key] = writing
            yield writing

    quantizes = any(part.compression.weights in QUANTIZED for part in plan.submodels)
    # A writer that gives way to the trace has time to spare.
    request = Write(folder, sum(sizes.values()), merges, loads_nncf_first=quantizes and runner.gives_way)
    records = runner.run(write_submodels, request, "Starting to write the weights", inputs=messages())
    for key, writing in new.items():
        label = f"{writing.plan.submodel.name} in {writing.plan.compression.plain}"
        cache_entries.store(key, label, files_of(writing.formatted))
    return records


def _format_key(graph: Traced, part: SubmodelPlan) -> str | None:
    if graph.key is None or part.compression.ratio < 1:  # other weights may rank the layers otherwise
        return None
    settings = part.submodel.name, part.compression.plain.as_recipe(), sorted(part.ignored)
    return cache_key("format", [write_submodels], graph.key, settings)
