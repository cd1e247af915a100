"""The stage of a build that keeps the compiled language model, one blob for each NPU generation."""

from pathlib import Path

from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.progress import Progress, Step
from vlmconvert.core.textfiles import write_json
from vlmconvert.core.wording import listed
from vlmconvert.modeldir.blobs import blob_file, blob_origin
from vlmconvert.modeldir.directory import open_directory
from vlmconvert.modeldir.files import BLOB_INDEX, STATIC_FOLDER
from vlmconvert.modeldir.model import Model
from vlmconvert.runtime.compiler.attempts import try_compiling
from vlmconvert.runtime.compiler.graphs import npu_graphs
from vlmconvert.runtime.compiler.process import SECONDS_ALLOWED
from vlmconvert.runtime.compiler.refusals import describe_refusal

from ..plan.model import Plan


def precompile(plan: Plan, folder: Path, progress: Progress) -> list[str]:
    """Return a note on what was written."""
    if not plan.precompiles:
        return []
    model = Model(open_directory(folder), plan.target)
    language = npu_graphs(model)[0]
    (folder / STATIC_FOLDER).mkdir(exist_ok=True)
    compilers = {}
    for npu in plan.target.npus:
        progress(Step(f"Precompiling {language.file} for {npu.label}"))
        blob = folder / blob_file(npu.platform)
        attempt = try_compiling(model, language, npu, SECONDS_ALLOWED, progress, blob)
        if failure := attempt.failure:
            raise VlmconvertError(f"The compiler for {npu.label} {failure.what}.", "Leave target.precompile out.")
        if attempt.verdict.refusal is not None:
            refusal = describe_refusal(attempt.verdict.refusal)
            raise VlmconvertError(f"{language.file} does not compile for {npu.label}. {refusal.message}", refusal.fix)
        compilers[npu.value] = str(attempt.compiler)
    write_json(folder / BLOB_INDEX, {**blob_origin(model), "compilers": compilers})
    generations = listed(npu.label for npu in plan.target.npus)
    return [f"The language model is precompiled for {generations}. No blob has been loaded on an NPU."]
