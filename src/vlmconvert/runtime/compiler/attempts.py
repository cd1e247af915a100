"""Compile one graph of a directory for one generation, through the cache."""

import time
from pathlib import Path

from vlmconvert.core import cache_entries
from vlmconvert.core.cache_keys import cache_key
from vlmconvert.core.progress import Progress
from vlmconvert.core.worker_failure import WorkerFailure
from vlmconvert.kinds import Npu
from vlmconvert.modeldir.model import Model
from vlmconvert.runtime.compiler.choosing import compiler_for
from vlmconvert.runtime.compiler.graphs import Attempt, NpuGraph, fingerprint
from vlmconvert.runtime.compiler.model import Verdict
from vlmconvert.runtime.compiler.process import compile_graph


def try_compiling(
    model: Model, graph: NpuGraph, npu: Npu, seconds: float, progress: Progress, blob: Path | None = None
) -> Attempt:
    """A compile that passed is remembered. A refusal is tried again, since its cause may have been the machine."""
    compiler = compiler_for(npu)
    assert compiler
    directory = model.directory
    xml = directory.local(graph.file)
    weights = directory.local(graph.submodel.bin)
    properties = graph.properties_for(compiler, npu)
    structure = fingerprint(directory.graph(graph.file), weights)
    key = cache_key("compile", [compile_graph], structure, properties, str(compiler))
    if not blob and (figures := cache_entries.recall(key)):
        return Attempt(graph, npu, compiler, Verdict(None, **figures), is_cached=True)
    start = time.monotonic()
    try:
        verdict = compile_graph(compiler, xml, weights, properties, seconds, progress, blob=blob)
    except WorkerFailure as failure:
        return Attempt(graph, npu, compiler, Verdict(str(failure), time.monotonic() - start, 0), failure=failure)
    if verdict.refusal is None:
        figures = {"seconds": verdict.seconds, "peak_memory": verdict.peak_memory}
        cache_entries.store(key, "a graph that compiled for an NPU", [], figures)
    return Attempt(graph, npu, compiler, verdict)
