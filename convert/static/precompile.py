"""The stage of a build that keeps the compiled language model, one blob for each NPU generation."""

from dataclasses import asdict
from pathlib import Path

from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.progress import Progress, Step
from vlmconvert.core.textfiles import write_json
from vlmconvert.core.wording import listed
from vlmconvert.core.worker_failure import WorkerFailure
from vlmconvert.modeldir.blobs import blob_file, blob_origin
from vlmconvert.modeldir.directory import open_directory
from vlmconvert.modeldir.files import BLOB_INDEX, STATIC_FOLDER
from vlmconvert.modeldir.model import Model
from vlmconvert.runtime.compiler import verdicts
from vlmconvert.runtime.compiler.choosing import compiler_for
from vlmconvert.runtime.compiler.graphs import fingerprint, npu_graphs
from vlmconvert.runtime.compiler.process import SECONDS_ALLOWED, compile_graph
from vlmconvert.runtime.compiler.refusals import describe_refusal

from ..plan.model import Plan


def precompile(plan: Plan, folder: Path, progress: Progress) -> list[str]:
    """Return a note on what was written."""
    if not plan.precompiles:
        return []
    model = Model(open_directory(folder), plan.target)
    language = npu_graphs(model)[0]
    xml = folder / language.file
    weights = folder / language.submodel.bin
    structure = fingerprint(model.directory.graph(language.file), weights)
    (folder / STATIC_FOLDER).mkdir(exist_ok=True)
    compilers = {}
    for npu in plan.target.npus:
        progress(Step(f"Precompiling {language.file} for {npu.label}"))
        compiler = compiler_for(npu)
        assert compiler
        properties = language.properties_for(compiler, npu)
        blob = folder / blob_file(npu.platform)
        try:
            verdict = compile_graph(compiler, xml, weights, properties, SECONDS_ALLOWED, progress, blob=blob)
        except WorkerFailure as failure:
            raise VlmconvertError(
                f"The compiler for {npu.label} {failure.what}.", "Leave target.precompile out."
            ) from failure
        if verdict.refusal is not None:
            refusal = describe_refusal(verdict.refusal)
            raise VlmconvertError(f"{language.file} does not compile for {npu.label}. {refusal.message}", refusal.fix)
        verdicts.remember(verdicts.key_for(structure, properties, compiler), verdict)  # NPU003 need not compile again
        compilers[npu.value] = str(compiler)
    write_json(folder / BLOB_INDEX, {**asdict(blob_origin(model)), "compilers": compilers})
    generations = listed(npu.label for npu in plan.target.npus)
    return [f"The language model is precompiled for {generations}. No blob has been loaded on an NPU."]
