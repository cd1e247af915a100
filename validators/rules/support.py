"""Whether the runtime, at its version, can run the family."""

from collections.abc import Iterator

from vlmconvert.core.toolchains import OLDEST_OPENVINO, installed_version
from vlmconvert.core.wording import counted
from vlmconvert.kinds import Repair
from vlmconvert.modeldir.directory import Blocked
from vlmconvert.modeldir.files import CONFIG, TOKENIZER
from vlmconvert.modeldir.model import Model
from vlmconvert.modeldir.static_set import has_static_graphs
from vlmconvert.modeldir.support import genai_version, support_gap, tokenizer_release
from vlmconvert.modeldir.target import Target, release

from ..check import Check, require_genai
from ..rule import Fault, rule


def require_installed_genai(target: Target) -> None:
    """What the installed GenAI accepts says nothing of another release."""
    installed = installed_version("openvino-genai") or ""
    if target.runtime_version and release(target.runtime_version) != release(installed):
        raise Blocked(f"it was tried with the installed GenAI, not with {target.runtime_version}")


@rule("RT001", "error")
def unsupported_family(model: Model, check: Check) -> Iterator[Fault]:
    """The runtime, or this release of it, does not know the model's family.

    GenAI says `Unsupported '...' VLM model type`. The first release for each family is taken from
    `visual_language/vlm_config.cpp` at GenAI's release tags. Families that GenAI's tests exclude on the NPU
    (`tests/python_tests/test_vlm_pipeline.py`) get a warning there.
    """
    if gap := support_gap(model.family, model.target, static=has_static_graphs(model.directory)):
        yield Fault(CONFIG, gap.message, gap.fix, gap.expected, gap.actual, gap.severity)


@rule("RT002", "error", concerns=require_genai)
def tokenizer_newer_than_runtime(model: Model, check: Check) -> Iterator[Fault]:
    """The tokenizer IR was written by a later release than the runtime that is to load it.

    GenAI compares no versions. A tokenizer written by 2026.4 ends GenAI 2025.4 with a segmentation fault, exit
    status 139, while older tokenizers load in newer runtimes.
    """
    version = genai_version(model.target)
    written_by = tokenizer_release(model)
    if written_by and written_by > (release(version) or written_by):
        written = "{}.{}".format(*written_by)
        message = f"It was written by openvino-tokenizers {written}, and the runtime is {version}."
        fix = f"Upgrade the runtime to {written}."
        if model.target.is_before(OLDEST_OPENVINO):
            fix += " vlmconvert writes tokenizers for {}.{} and later only.".format(*OLDEST_OPENVINO)
        yield Fault(TOKENIZER, message, fix, version, written, repair=Repair.CONVERT_TOKENIZER)


@rule("RT004", "warning")
def graph_newer_than_runtime(model: Model, check: Check) -> Iterator[Fault]:
    """A graph was written by a later release of OpenVINO than the runtime that is to load it.

    OpenVINO reads older graphs, and promises nothing for newer ones. One that uses a new operation or number type
    fails with `Cannot create ... layer ... from unsupported opset`. Many load well, so this is a warning.
    """
    target = model.target
    version = genai_version(target) if target.genai else target.runtime_version or installed_version("openvino") or ""
    written = {file: release(graph.info.get("Runtime_version", "")) for file, graph in check.graphs()}
    newer = {file: one for file, one in written.items() if one and one > (release(version) or one)}
    if newer:
        latest = "{}.{}".format(*max(newer.values()))
        message = f"OpenVINO {latest} wrote {counted(len(newer), 'graph')} here, and the runtime is {version}."
        fix = f"Upgrade the runtime to {latest}, or load the model once in {version} before you ship it."
        yield Fault(next(iter(newer)), message, fix, version, latest)


@rule("RT003", "note")
def unknown_family(model: Model, check: Check) -> Iterator[Fault]:
    """vlmconvert does not know this family, so only the general rules ran."""
    if not model.family.known:
        message = f"{model.family.model_type} is not a family that vlmconvert knows; only the general rules ran."
        yield Fault(CONFIG, message, "Test it with `vlmconvert validate --run`.")
