"""Compile each graph that goes to the NPU, for each generation, and keep what happened."""

from vlmconvert.core.progress import Step
from vlmconvert.core.wording import listed
from vlmconvert.kinds import Npu
from vlmconvert.modeldir.directory import Blocked
from vlmconvert.modeldir.model import Model
from vlmconvert.runtime.compiler.attempts import try_compiling
from vlmconvert.runtime.compiler.choosing import compiler_for, own_npu
from vlmconvert.runtime.compiler.graphs import Attempt, npu_graphs
from vlmconvert.runtime.compiler.process import SECONDS_ALLOWED
from vlmconvert.runtime.compiler.refusals import describe_refusal

from ..options import Generating, Options
from ..report.model import Compile


def compile_all(model: Model, options: Options) -> list[Attempt]:
    npus = list(filter(compiler_for, _generations(model, options)))
    graphs = npu_graphs(model)
    if not graphs:
        raise Blocked("the directory has no graph for the NPU")
    attempts: list[Attempt] = []
    for npu in npus:
        for graph in graphs:
            stage = f"Compiling {graph.file} for {npu.label} ({len(attempts) + 1} of {len(npus) * len(graphs)})"
            options.progress(Step(stage))
            attempts.append(try_compiling(model, graph, npu, options.timeout or SECONDS_ALLOWED, options.progress))
    return attempts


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
