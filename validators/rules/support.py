"""Whether the runtime, at its version, can run the family."""

from collections.abc import Iterator

from vlmconvert.core.toolchains import installed_version
from vlmconvert.families import Family
from vlmconvert.kinds import Device
from vlmconvert.modeldir.directory import Blocked
from vlmconvert.modeldir.files import CONFIG, TOKENIZER
from vlmconvert.modeldir.static_set import has_static_graphs
from vlmconvert.modeldir.target import Target, release

from ..rule import Fault, rule
from ..subject import Subject

NEWEST_KNOWN_GENAI = (2026, 4)


def require_installed_genai(target: Target) -> None:
    """What the installed GenAI accepts says nothing of another release."""
    installed = installed_version("openvino-genai") or ""
    if target.runtime_version and release(target.runtime_version) != release(installed):
        raise Blocked(f"it was tried with the installed GenAI, not with {target.runtime_version}")


def genai_version(target: Target) -> str:
    return target.runtime_version or installed_version("openvino-genai") or "{}.{}".format(*NEWEST_KNOWN_GENAI)


def tokenizer_release(subject: Subject) -> tuple[int, int] | None:
    return release(subject.directory.graph(TOKENIZER).info.get("openvino_tokenizers_version", ""))


def support_fault(family: Family, target: Target, *, static: bool) -> Fault | None:
    """Shared with planning, which refuses the same targets before a build."""
    version = genai_version(target)
    if not target.genai:
        if target.device == Device.NPU and static:
            message = (
                "optimum-intel cannot drive an NPU, so it runs this directory on the CPU; only static/ runs there."
            )
            return Fault(
                CONFIG, message, "Use `vlmconvert run --static`, or drive the static graphs yourself.", severity="note"
            )
        if target.device == Device.NPU:
            message = "optimum-intel cannot make a VLM's language model static, as the NPU needs it."
            fix = (
                "Use the genai runtime."
                if family.genai_since
                else "Build with every submodel static, or use a CPU or GPU."
            )
            return Fault(CONFIG, message, fix)
        return None
    wanted = release(version) or NEWEST_KNOWN_GENAI
    if family.genai_since is None:
        message = f"OpenVINO GenAI {version}, which OVMS also uses, has no support for {family.model_type}."
        if wanted > NEWEST_KNOWN_GENAI:
            message = "OpenVINO GenAI {}.{} lacks {}; later releases are not known here.".format(
                *NEWEST_KNOWN_GENAI, family.model_type
            )
        return Fault(
            CONFIG, message, "Use the optimum runtime.", severity="warning" if wanted > NEWEST_KNOWN_GENAI else None
        )
    if wanted < (release(family.genai_since) or wanted):
        message = (
            f"{family.model_type} needs OpenVINO GenAI {family.genai_since} or later, and the target has {version}."
        )
        return Fault(CONFIG, message, f"Upgrade the runtime to {family.genai_since}.", family.genai_since, version)
    if target.device == Device.NPU and not family.genai_on_npu:
        message = f"GenAI's own tests list {family.model_type} as unsupported on the NPU."
        return Fault(CONFIG, message, "Use the CPU or the GPU.", severity="warning")
    return None


@rule("RT001", "error")
def unsupported_family(subject: Subject) -> Iterator[Fault]:
    """The runtime, or this release of it, does not know the model's family.

    GenAI says `Unsupported '...' VLM model type`. The first release for each family is taken from
    `visual_language/vlm_config.cpp` at GenAI's release tags. Families that GenAI's tests exclude on the NPU
    (`tests/python_tests/test_vlm_pipeline.py`) get a warning there.
    """
    yield from filter(
        None, [support_fault(subject.family, subject.target, static=has_static_graphs(subject.directory))]
    )


@rule("RT002", "error")
def tokenizer_newer_than_runtime(subject: Subject) -> Iterator[Fault]:
    """The tokenizer IR was written by a later release than the runtime that is to load it.

    GenAI compares no versions. A tokenizer written by 2026.4 ends GenAI 2025.4 with a segmentation fault, exit
    status 139, while older tokenizers load in newer runtimes.
    """
    subject.require_genai()
    version = genai_version(subject.target)
    written_by = tokenizer_release(subject)
    if written_by and written_by > (release(version) or written_by):
        written = "{}.{}".format(*written_by)
        message = f"It was written by openvino-tokenizers {written}, and the runtime is {version}."
        fix = f"Upgrade the runtime, or run `vlmconvert fix DIR -o NEW --runtime-version {version}`."
        yield Fault(TOKENIZER, message, fix, version, written)


@rule("RT003", "note")
def unknown_family(subject: Subject) -> Iterator[Fault]:
    """vlmconvert has no facts about this family, so only the general rules ran."""
    if not subject.family.known:
        message = f"{subject.family.model_type} is not a family that vlmconvert knows; only the general rules ran."
        yield Fault(CONFIG, message, "Check it for real with `vlmconvert validate --run`.")
