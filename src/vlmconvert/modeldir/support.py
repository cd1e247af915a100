"""Whether a runtime, at its release, can run a family."""

import contextlib
from dataclasses import dataclass

from vlmconvert.core.toolchains import OLDEST_OPENVINO, installed_version
from vlmconvert.families import Family
from vlmconvert.kinds import Device, Severity
from vlmconvert.modeldir.directory import Blocked
from vlmconvert.modeldir.files import TOKENIZER
from vlmconvert.modeldir.model import Model
from vlmconvert.modeldir.npu import NPU_PREFILL_CHUNK
from vlmconvert.modeldir.target import Target, release

NEWEST_KNOWN_GENAI = (2026, 4)


@dataclass(frozen=True)
class SupportGap:
    message: str
    fix: str
    severity: Severity = "error"
    expected: str | None = None
    actual: str | None = None


def genai_version(target: Target) -> str:
    return target.runtime_version or installed_version("openvino-genai") or "{}.{}".format(*NEWEST_KNOWN_GENAI)


def tokenizer_release(model: Model) -> tuple[int, int] | None:
    return release(model.directory.graph(TOKENIZER).info.get("openvino_tokenizers_version", ""))


def oldest_genai(model: Model) -> tuple[int, int]:
    """The first release that knows the family, loads the tokenizer, and is not older than the target's."""
    oldest = [release(model.family.genai_since or ""), release(model.target.runtime_version or "")]
    with contextlib.suppress(Blocked):
        oldest.append(tokenizer_release(model))
    return max(filter(None, oldest), default=OLDEST_OPENVINO)


def support_gap(family: Family, target: Target, *, static: bool) -> SupportGap | None:
    """`static` says whether there are static graphs to drive."""
    if target.genai:
        return _genai_gap(family, target)
    if family.relabel or family.carried:
        message = f"This form of {family.title} is for GenAI and OVMS, and optimum-intel cannot run it."
        other = "" if family.generic_form == "none" else ", or build with `target.runtime: optimum`"
        return SupportGap(message, f"Use the genai runtime{other}.")
    if target.device != Device.NPU:
        return None
    if static:
        message = "optimum-intel cannot use an NPU, so it runs this directory on the CPU; only static/ runs there."
        return SupportGap(
            message, "Use `vlmconvert run --static`, or the program that `vlmconvert usage` prints.", "note"
        )
    fix = "Use the genai runtime." if family.genai_since else "Build with every submodel static, or use a CPU or GPU."
    return SupportGap("optimum-intel cannot make a VLM's language model static, as the NPU needs it.", fix)


def _genai_gap(family: Family, target: Target) -> SupportGap | None:
    version = genai_version(target)
    wanted = release(version) or NEWEST_KNOWN_GENAI
    name = family.model_type
    since = family.genai_since
    if since is None and family.generic_form != "none":
        message = (
            f"OpenVINO GenAI {version}, which OVMS also uses, has no support for optimum-intel's export of {name}."
        )
        return SupportGap(
            message, "Use the optimum runtime, or build from the checkpoint with `target.runtime: genai`."
        )
    if since is None and wanted > NEWEST_KNOWN_GENAI:
        message = "OpenVINO GenAI {}.{} lacks {}; later releases are not known here.".format(*NEWEST_KNOWN_GENAI, name)
        return SupportGap(message, "Use the optimum runtime.", "warning")
    if since is None:
        message = f"OpenVINO GenAI {version}, which OVMS also uses, has no support for {name}."
        return SupportGap(message, "Use the optimum runtime.")
    if wanted < (release(since) or wanted):
        message = f"{name} needs OpenVINO GenAI {since} or later, and the target has {version}."
        return SupportGap(message, f"Upgrade the runtime to {since}.", expected=since, actual=version)
    if target.device == Device.NPU and family.npu_fault:
        return SupportGap(f"{family.npu_fault}.", "Use the CPU or the GPU.")
    is_chunked = target.device == Device.NPU and (target.max_prompt_len or 0) > NPU_PREFILL_CHUNK
    if is_chunked and family.carried and family.carried.has_convolutions:
        message = f"The NPU plugin reads a long prompt in chunks, between which {name}'s convolutions lose their state."
        return SupportGap(message, f"Keep max_prompt_len at {NPU_PREFILL_CHUNK:,} or less, or use the CPU or the GPU.")
    if target.device == Device.NPU and not family.genai_on_npu:
        message = f"GenAI's own tests list {name} as unsupported on the NPU."
        return SupportGap(message, "Use the CPU or the GPU.", "warning")
    return None
