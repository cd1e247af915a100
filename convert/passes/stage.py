"""The stage of a build that runs its passes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from vlmconvert.core import cache_entries
from vlmconvert.core.cache_keys import cache_key

from ..jobs import JobRunner
from ..skeleton.traced import Traced
from .edit_job import Edit, edit_skeleton
from .model import ChosenPass


def run_passes(passes: Sequence[ChosenPass], graphs: Iterable[Traced], runner: JobRunner) -> Iterator[Traced]:
    """A graph that no pass changes goes on as it is, and so keeps optimum-cli's bytes."""
    for graph in graphs:
        own = tuple(chosen for chosen in passes if graph.xml.name in chosen.files and not chosen.definition.is_speedup)
        yield _edited(graph, own, runner) if own else graph


def _edited(graph: Traced, passes: tuple[ChosenPass, ...], runner: JobRunner) -> Traced:
    folder = runner.new_folder("edited")
    jobs = edit_skeleton, *(chosen.definition.edit for chosen in passes)
    settings = [(chosen.name, chosen.settings) for chosen in passes]
    key = graph.key and cache_key("passes", jobs, graph.key, graph.xml.name, settings)
    if not (key and cache_entries.restore(key, folder)):
        runner.run(edit_skeleton, Edit(graph.xml, passes, folder), f"Running the passes of {graph.xml.name}")
        if key:
            cache_entries.store(key, f"{graph.xml.name} after its passes", list(folder.iterdir()))
    edited = folder / graph.xml.name
    return replace(graph, xml=edited, key=key) if edited.exists() else graph
