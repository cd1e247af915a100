"""Compile each graph that goes to the NPU, for each generation, and keep what happened."""

import time

from vlmconvert.core.progress import Step
from vlmconvert.core.wording import listed
from vlmconvert.core.worker_failure import WorkerFailure
from vlmconvert.kinds import Npu
from vlmconvert.modeldir.directory import Blocked
from vlmconvert.modeldir.model import Model
from vlmconvert.runtime.compiler import verdicts
from vlmconvert.runtime.compiler.choosing import compiler_for, own_npu
from vlmconvert.runtime.compiler.graphs import NpuGraph, fingerprint, npu_graphs
from vlmconvert.runtime.compiler.model import Compiler, Verdict
from vlmconvert.runtime.compiler.process import SECONDS_ALLOWED, compile_graph
from vlmconvert.runtime.compiler.refusals import describe_refusal

from ..evidence import Attempt, Compilation
from ..options import Generating, Options
from ..report.model import Compile


def compile_all(model: Model, options: Options) -> Compilation:
    npus = _generations(model, options)
    compilers = {npu: compiler for npu in npus if (compiler := compiler_for(npu))}
    graphs = npu_graphs(model)
    if not graphs:
        raise Blocked("the directory has no graph for the NPU")
    directory = model.directory
    fingerprints = {
        graph.file: fingerprint(directory.graph(graph.file), directory.local(graph.submodel.bin))
        for graph in graphs
        if compilers
    }
    attempts: list[Attempt] = []
    for npu, compiler in compilers.items():
        for graph in graphs:
            stage = f"Compiling {graph.file} for {npu.label} ({len(attempts) + 1} of {len(compilers) * len(graphs)})"
            options.progress(Step(stage))
            attempts.append(_attempt(model, options, graph, fingerprints[graph.file], npu, compiler))
    return Compilation(attempts, [npu for npu in npus if npu not in compilers])


def _generations(model: Model, options: Options) -> tuple[Npu, ...]:
    stated = model.target.npus
    is_wanted = options.compiling or options.generating is not Generating.NOT
    if is_wanted and stated:
        return stated
    if is_wanted and (own := own_npu()):
        return (own,)
    flags = " ".join(f"--npu {npu}" for npu in stated) or f"--npu with {listed(Npu, 'or')}"
    recipe = "" if stated else ", or state target.npu in the recipe"
    raise Blocked("nothing was compiled for an NPU", f"validate {flags}{recipe}")


def _attempt(model: Model, options: Options, graph: NpuGraph, structure: str, npu: Npu, compiler: Compiler) -> Attempt:
    directory = model.directory
    xml = directory.local(graph.file)
    weights = directory.local(graph.submodel.bin)
    properties = graph.properties_for(compiler, npu)
    key = verdicts.key_for(structure, properties, compiler)
    if verdict := verdicts.recall(key):
        return Attempt(graph, npu, compiler, verdict, is_cached=True)
    start = time.monotonic()
    try:
        verdict = compile_graph(
            compiler, xml, weights, properties, options.timeout or SECONDS_ALLOWED, options.progress
        )
    except WorkerFailure as failure:
        return Attempt(graph, npu, compiler, Verdict(str(failure), time.monotonic() - start, 0), failure=failure)
    verdicts.remember(key, verdict)
    return Attempt(graph, npu, compiler, verdict)


def reported_compile(attempt: Attempt) -> Compile:
    verdict = attempt.verdict
    if attempt.failure:
        message = f"The compiler {attempt.failure.what}."
    elif verdict.refusal is None:
        message = f"compiled with {attempt.compiler}, not executed"
    else:
        message = describe_refusal(verdict.refusal).message
    return Compile(
        graph=attempt.graph.file,
        npu=attempt.npu.value,
        ok=verdict.refusal is None,
        seconds=round(verdict.seconds, 1),
        message=message,
        compiler=str(attempt.compiler),
        peak_memory=verdict.peak_memory,
        cached=attempt.is_cached,
    )
